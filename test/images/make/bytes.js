/** Concatenates buffers, Latin-1 strings and arrays of byte values. */
export function concatBytes(...parts) {
  return Buffer.concat(parts.map((part) => Buffer.from(part, "latin1")));
}

/** Packs `values` as big-endian integers of `size` bytes each. */
export function packBigEndian(size, ...values) {
  const toHex = (value) =>
    BigInt.asUintN(8 * size, BigInt(value))
      .toString(16)
      .padStart(2 * size, "0");
  return Buffer.from(values.map(toHex).join(""), "hex");
}

export function packLittleEndian(size, ...values) {
  return packBigEndian(size, ...values.toReversed()).reverse();
}

/** Returns `jpeg` with an additional segment at its start. */
export function withSegment(jpeg, marker, ...parts) {
  const body = concatBytes(...parts);
  return concatBytes(
    jpeg.subarray(0, 2),
    [0xff, marker],
    packBigEndian(2, body.length + 2),
    body,
    jpeg.subarray(2),
  );
}
