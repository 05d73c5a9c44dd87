const SIZES = { short: 2, long: 4 };
const TYPES = { short: 3, long: 4, bytes: 7, fraction: 10, rational: 5 };

export const asShort = (...values) => ({ type: "short", values });
export const asLong = (...values) => ({ type: "long", values });
export const asSignedRationals = (...values) => ({ type: "fraction", values });
export const asRationals = (...values) => ({ type: "rational", values });

/**
 * Creates a TIFF structure. A directory maps tags to numbers, `asShort()`, `asLong()` or bytes, and may have a `next`.
 * Inside `asLong()`, bytes or a directory are replaced by their offset.
 */
export function createTiff(
  root,
  { bigEndian = false, head = bigEndian ? "MM\0*" : "II*\0", extra = "" } = {},
) {
  const packInteger = (value, size) => {
    const bytes = Buffer.alloc(size);
    bytes[bigEndian ? "writeUIntBE" : "writeUIntLE"](value, 0, size);
    return bytes;
  };
  const packFraction = (value) =>
    Buffer.concat([packInteger(Math.round(value * 10_000) >>> 0, 4), packInteger(10_000, 4)]);
  const parts = [Buffer.from(`${head}....${extra}`, "latin1")];
  const appendBytes = (bytes) => {
    const position = parts.reduce((sum, part) => sum + part.length, 0);
    parts.push(bytes, Buffer.alloc(bytes.length % 2));
    return position;
  };
  const resolveOffset = (value) => {
    if (typeof value === "number") return value;
    return Buffer.isBuffer(value) ? appendBytes(value) : appendDirectory(value);
  };
  function appendDirectory({ next = 0, ...fields }) {
    const entries = Object.entries(fields).map(([tag, field]) => {
      const { type = "bytes", values = field } =
        typeof field === "number" ? asShort(field) : Buffer.isBuffer(field) ? {} : field;
      const bytes =
        type === "bytes"
          ? values
          : Buffer.concat(
              values.map((value) =>
                ["fraction", "rational"].includes(type)
                  ? packFraction(value)
                  : packInteger(resolveOffset(value), SIZES[type]),
              ),
            );
      const content = bytes.length > 4 ? packInteger(appendBytes(bytes), 4) : Buffer.concat([bytes], 4);
      return Buffer.concat([
        packInteger(Number(tag), 2),
        packInteger(TYPES[type], 2),
        packInteger(values.length, 4),
        content,
      ]);
    });
    return appendBytes(
      Buffer.concat([packInteger(entries.length, 2), ...entries, packInteger(resolveOffset(next), 4)]),
    );
  }
  packInteger(appendDirectory(root), 4).copy(parts[0], 4);
  return Buffer.concat(parts);
}

/** Returns the tags of an image stored as one strip. */
export function createStripTags(
  data,
  { width, height, channels = 3, bits = 8, photometric = 2, compression = 1 },
) {
  return {
    256: width,
    257: height,
    258: asShort(...Array(channels).fill(bits)),
    259: compression,
    262: photometric,
    273: asLong(data),
    277: channels,
    278: height,
    279: asLong(data.length),
  };
}

/** EXIF as a camera set to Adobe RGB writes it. */
export const adobeRgbExif = { 34665: asLong({ 40961: 0xffff, 40965: asLong({ 1: Buffer.from("R03\0") }) }) };
