const packUint32 = (value) => Buffer.from([value >>> 24, value >>> 16, value >>> 8, value]);

/** Creates a Kindle book with one text record. `fields` are the EXTH records, as `[kind, value]` pairs. */
export function createMobi({ name = "", fields = [], images = [], version = 6, encoding = 65001, drm = 0 }) {
  const exth = fields.map(([kind, value]) => {
    const bytes = typeof value === "number" ? packUint32(value) : Buffer.from(value);
    return Buffer.concat([packUint32(kind), packUint32(8 + bytes.length), bytes]);
  });
  const exthBlock = Buffer.concat([
    Buffer.from("EXTH"),
    packUint32(12 + Buffer.concat(exth).length),
    packUint32(exth.length),
    ...exth,
  ]);
  const text = Buffer.from("<html><body><p>The ferry leaves at nine.</p></body></html>");
  const header = Buffer.alloc(version === 8 ? 280 : 248);
  header.write("MOBI", 16);
  const valueByOffset = {
    0: 0x10000,
    4: text.length,
    8: 0x11000,
    12: drm << 16,
    20: header.length - 16,
    24: 2,
    28: encoding,
    36: version,
    84: header.length + exthBlock.length,
    88: Buffer.from(name).length,
    108: 2,
    128: 0x40,
  };
  for (const [offset, value] of Object.entries(valueByOffset)) header.writeUInt32BE(value, Number(offset));
  const records = [Buffer.concat([header, exthBlock, Buffer.from(name)]), text, ...images];
  const recordList = Buffer.alloc(80 + 8 * records.length);
  recordList.write("book");
  recordList.write("BOOKMOBI", 60);
  recordList.writeUInt16BE(records.length, 76);
  for (const index of records.keys())
    recordList.writeUInt32BE(
      recordList.length + Buffer.concat(records.slice(0, index)).length,
      78 + 8 * index,
    );
  return Buffer.concat([recordList, ...records]);
}
