import { MAX_SCAN_BYTES, readBlockMeans, removeByteStuffing } from "./block-means.ts";
import { buildSymbolTable, peekBits } from "./entropy.ts";
import type { Frame, JpegStructure, Scan } from "./structure.ts";

/** Whether the entropy-coded data covers every block in every scan. Also false for an unsupported coding. */
export function isJpegComplete(structure: JpegStructure): boolean {
  const { frame, scans } = structure;
  if (!frame || !readBlockMeans(structure)) return false;
  const acScans = frame.coding === "progressive" ? scans.filter((scan) => scan.firstCoefficient > 0) : [];
  return frame.components.every((_, component) => {
    const componentScans = acScans.filter(({ parts }) => parts[0]?.component === component);
    const nonZero = new Int32Array(componentScans.length > 0 ? 2 * countBlocks(frame, component) : 0);
    return componentScans.every((scan) => isScanComplete(scan, nonZero));
  });
}

function countBlocks({ width, height, components }: Frame, component: number): number {
  const countAlongAxis = (pixels: number, axis: "samplingX" | "samplingY") => {
    const ratio = (components[component]?.[axis] ?? 0) / Math.max(...components.map((other) => other[axis]));
    return Math.ceil((pixels * ratio) / 8);
  };
  return countAlongAxis(width, "samplingX") * countAlongAxis(height, "samplingY");
}

const SIXTEEN_ZEROS = 15;

/**
 * Skips through a progressive AC scan. A refinement scan has one bit for each coefficient that an earlier scan made
 * non-zero, so `nonZero` records those, in two words per block.
 */
function isScanComplete(scan: Scan, nonZero: Int32Array): boolean {
  const { firstCoefficient, lastCoefficient, isRefinement, data } = scan;
  const table = scan.parts[0]?.acTable;
  if (!table || lastCoefficient > 63 || data.length > MAX_SCAN_BYTES) return false;
  const symbols = buildSymbolTable(table);
  const { view, ends } = removeByteStuffing(data, 1);
  const blockCount = nonZero.length / 2;
  const interval = scan.restartInterval || blockCount;
  // `eobRun` counts the remaining blocks of an end-of-band run (EOBRUN in ITU-T T.81).
  let [position, eobRun] = [0, 0];

  /** Skips `zeros` zero coefficients from `index`, and returns the index of the next zero coefficient. */
  function skipZeros(block: number, index: number, zeros: number): number {
    if (!isRefinement) return index + zeros;
    for (; index <= lastCoefficient; index++) {
      if ((nonZero[2 * block + (index >> 5)] as number) & (1 << (index & 31))) position++;
      else if (zeros-- === 0) break;
    }
    return index;
  }

  for (let block = 0; block < blockCount; block++) {
    const intervalIndex = Math.floor(block / interval);
    if (block % interval === 0) [position, eobRun] = [ends[intervalIndex - 1] ?? 0, 0];
    let index = firstCoefficient;
    while (eobRun === 0 && index <= lastCoefficient) {
      const entry = symbols[peekBits(view, position) >>> 16] as number;
      if (entry === 0) return false;
      position += entry >> 8;
      const [zeros, size] = [(entry >> 4) & 15, entry & 15];
      if (size === 0 && zeros < SIXTEEN_ZEROS) {
        eobRun = (1 << zeros) + ((peekBits(view, position) >>> 16) >> (16 - zeros));
        position += zeros;
      } else {
        position += size;
        index = skipZeros(block, index, zeros);
        const word = 2 * block + (index >> 5);
        if (size > 0 && index < 64) nonZero[word] = (nonZero[word] as number) | (1 << (index & 31));
        index++;
      }
    }
    if (eobRun > 0) {
      skipZeros(block, index, 64);
      eobRun--;
    }
    if (position > (ends[intervalIndex] ?? -1)) return false;
  }
  return true;
}
