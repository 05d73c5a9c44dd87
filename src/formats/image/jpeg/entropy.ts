/** The index width of a skip table, in bits. Two lookups share the 25 bits of one read. */
const SKIP_BITS = 12;

/** Added to the coefficient count by an entry that ends the block, and by an entry that resolves no symbol. */
const END_OF_BLOCK = 128;
const UNKNOWN = 256;

/**
 * Builds a table indexed by the next 16 bits: the symbol, plus 256 times its code length. Zero where no code matches.
 */
export function buildSymbolTable(stored: Buffer): Uint16Array {
  const table = new Uint16Array(1 << 16);
  let filled = 0;
  let next = 16;
  for (const [index, count] of stored.subarray(0, 16).entries()) {
    const span = 1 << (15 - index);
    for (const symbol of stored.subarray(next, next + count)) {
      table.fill(((index + 1) << 8) | symbol, filled, filled + span);
      filled += span;
    }
    next += count;
  }
  return table;
}

/**
 * Builds a table indexed by the next `SKIP_BITS` bits: the bits that the complete AC symbols there consume with their
 * values, plus 32 times the coefficients that they skip. Skipping several symbols per lookup is what makes this faster
 * than libjpeg.
 */
export function buildSkipTable(symbols: Uint16Array): Uint16Array {
  const table = new Uint16Array(1 << SKIP_BITS);
  for (let bits = 0; bits < table.length; bits++) {
    let usedBits = 0;
    let coefficientCount = 0;
    while (usedBits < SKIP_BITS && coefficientCount < 48) {
      const entry = symbols[(bits << (16 - SKIP_BITS + usedBits)) & 0xffff] ?? 0;
      const codeEnd = usedBits + (entry >> 8);
      // At most 13 bits, which leaves 12 for the second lookup.
      if (entry === 0 || codeEnd > SKIP_BITS || codeEnd + (entry & 15) > 25 - SKIP_BITS) break;
      usedBits = codeEnd + (entry & 15);
      coefficientCount += countCoefficients(entry);
    }
    table[bits] = ((coefficientCount || UNKNOWN) << 5) | usedBits;
  }
  return table;
}

/** Returns how many coefficients an AC symbol advances. */
function countCoefficients(entry: number): number {
  return (entry & 15) === 0 && (entry & 0xf0) !== 0xf0 ? END_OF_BLOCK : ((entry >> 4) & 15) + 1;
}

/** One block of an MCU (minimum coded unit). */
export interface McuBlock {
  values: Int16Array;
  /** The block's index in `values` is offset + column * columnStride + row * rowStride. */
  offset: number;
  columnStride: number;
  rowStride: number;
  component: number;
  dc: Uint16Array;
  ac: Uint16Array;
  skip: Uint16Array;
}

interface Reader {
  view: DataView;
  /** In bits. */
  position: number;
  predictions: Int32Array;
  blocks: McuBlock[];
  lowestBit: number;
  hasAc: boolean;
}

/** Reads the DC coefficients of MCUs `from` to `to` of `row`. Returns false on an invalid Huffman code. */
export function readMcus(reader: Reader, row: number, from: number, to: number): boolean {
  const { view, predictions, blocks, lowestBit, hasAc } = reader;
  let position = reader.position | 0;
  for (let column = from; column < to; column++) {
    for (let index = 0; index < blocks.length; index++) {
      const { values, offset, columnStride, rowStride, component, dc, ac, skip } = blocks[index] as McuBlock;
      const entry = dc[peekBits(view, position) >>> 16] as number;
      if (entry === 0) return false;
      const size = entry & 15;
      position = (position + (entry >> 8)) | 0;
      const bits = peekBits(view, position);
      position = (position + size) | 0;
      // A value whose first bit is 0 is negative.
      const difference = ((bits >>> 16) >> (16 - size)) + (~(bits >> 31) & (1 - (1 << size)));
      const value = ((predictions[component] as number) + difference) | 0;
      predictions[component] = value;
      values[offset + column * columnStride + row * rowStride] = value << lowestBit;
      if (!hasAc) continue;

      for (let coefficientCount = 1; coefficientCount < 64; ) {
        let next = peekBits(view, position);
        let step = skip[next >>> (32 - SKIP_BITS)] as number;
        if (coefficientCount + (step >> 5) < 64) {
          coefficientCount += step >> 5;
          position = (position + (step & 31)) | 0;
          next <<= step & 31;
          step = skip[next >>> (32 - SKIP_BITS)] as number;
        }
        const nextCount = coefficientCount + (step >> 5);
        if ((nextCount & ~END_OF_BLOCK) < 64) {
          coefficientCount = nextCount;
          position = (position + (step & 31)) | 0;
        } else {
          // A long code, or a block that uses all its coefficients and so has no end-of-block symbol.
          const symbol = ac[peekBits(view, position) >>> 16] as number;
          if (symbol === 0) return false;
          coefficientCount += countCoefficients(symbol);
          position = (position + (symbol >> 8) + (symbol & 15)) | 0;
        }
      }
    }
  }
  reader.position = position;
  return true;
}

/** Adds one more bit to the DC coefficients of some MCUs, from a refinement scan of a progressive file. */
export function readRefinementBits(reader: Reader, row: number, from: number, to: number): boolean {
  for (let column = from; column < to; column++) {
    for (const { values, offset, columnStride, rowStride } of reader.blocks) {
      const index = offset + column * columnStride + row * rowStride;
      values[index] =
        (values[index] as number) | ((peekBits(reader.view, reader.position++) >>> 31) << reader.lowestBit);
    }
  }
  return true;
}

/** Returns at least 25 bits from `position`, most significant first. */
export function peekBits(view: DataView, position: number): number {
  return view.getInt32(position >>> 3) << (position & 7);
}
