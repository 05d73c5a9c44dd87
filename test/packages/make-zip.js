import { crc32 } from "node:zlib";
import iconv from "iconv-lite";

/**
 * Creates an uncompressed ZIP of `{ name: content }`. `flags: 1` marks its members as encrypted. With `encoding`, names
 * use it and the UTF-8 flag is unset.
 */
export function createZip(files, { flags = 0, encoding } = {}) {
  const bodies = [];
  const directory = [];
  let offset = 0;
  for (const [path, content] of Object.entries(files)) {
    const [name, plaintext] = [iconv.encode(path, encoding ?? "utf-8"), Buffer.from(content)];
    const data = flags & 1 ? Buffer.concat([Buffer.alloc(12), plaintext]) : plaintext;
    const commonFields = Buffer.concat([
      packFields(2, 20, encoding ? flags : flags | 0x800, 0, 0, 0x21),
      packFields(4, crc32(plaintext), data.length, plaintext.length),
      packFields(2, name.length, 0),
    ]);
    directory.push(
      Buffer.from("PK\x01\x02\x14\0"),
      commonFields,
      Buffer.alloc(10),
      packFields(4, offset),
      name,
    );
    bodies.push(Buffer.concat([Buffer.from("PK\x03\x04"), commonFields, name, data]));
    offset += bodies.at(-1).length;
  }
  const centralDirectory = Buffer.concat(directory);
  const end = [
    packFields(2, 0, 0, bodies.length, bodies.length),
    packFields(4, centralDirectory.length, offset),
    packFields(2, 0),
  ];
  return Buffer.concat([...bodies, centralDirectory, Buffer.from("PK\x05\x06"), ...end]);
}

export function packFields(size, ...values) {
  const bytes = Buffer.alloc(size * values.length);
  for (const [index, value] of values.entries()) bytes.writeUIntLE(value, index * size, size);
  return bytes;
}
