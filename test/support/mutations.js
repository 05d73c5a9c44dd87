import fc from "fast-check";

/**
 * Returns `count` seeded mutations of `bytes`: overwritten bytes, mostly near the start, and sometimes a truncation.
 */
export function generateMutations(bytes, count) {
  const position = fc.oneof(fc.nat(Math.min(bytes.length, 512) - 1), fc.nat(bytes.length - 1));
  const value = fc.oneof(fc.constantFrom(0, 1, 0x7f, 0x80, 0xff), fc.nat(255));
  const mutation = fc.record({
    edits: fc.array(fc.tuple(position, value), { minLength: 1, maxLength: 8 }),
    truncatedLength: fc.option(fc.nat(bytes.length), { freq: 2 }),
  });
  return fc.sample(mutation, count).map(({ edits, truncatedLength }) => {
    const copy = Buffer.from(bytes);
    for (const [offset, byte] of edits) copy[offset] = byte;
    return copy.subarray(0, truncatedLength ?? copy.length);
  });
}
