import CFB from "cfb";

/**
 * Creates an Outlook message. Each set of properties is keyed by tag: a string is stored as UTF-16, a Buffer unchanged,
 * and a number or a Date as a row of the property table.
 */
export function createMsg(message, { recipients = [], attachments = [] } = {}) {
  const file = CFB.utils.cfb_new();
  function addProperties(storagePath, properties, headerBytes) {
    const rows = [Buffer.alloc(headerBytes)];
    for (const [tag, value] of Object.entries(properties)) {
      const row = Buffer.alloc(16);
      row.writeUInt32LE(Number.parseInt(tag, 16));
      if (value instanceof Date) row.writeBigUInt64LE(BigInt(+value + 11_644_473_600_000) * 10_000n, 8);
      else if (typeof value === "number") row.writeUInt32LE(value, 8);
      else CFB.utils.cfb_add(file, `${storagePath}/__substg1.0_${tag}`, Buffer.from(value, "utf16le"));
      rows.push(row);
    }
    CFB.utils.cfb_add(file, `${storagePath}/__properties_version1.0`, Buffer.concat(rows));
  }
  addProperties("", { "001A001F": "IPM.Note", ...message }, 32);
  for (const [index, recipient] of recipients.entries())
    addProperties(`/__recip_version1.0_#0000000${index}`, recipient, 8);
  for (const [index, attachment] of attachments.entries())
    addProperties(`/__attach_version1.0_#0000000${index}`, attachment, 8);
  return CFB.write(file, { type: "buffer" });
}

/** Returns compressed RTF that has only literal bytes, in runs of eight. */
export function compressRtf(rtf) {
  const runs = rtf.match(/.{1,8}/gs).map((run) => Buffer.from(`\0${run}`, "latin1"));
  const compressed = Buffer.concat([Buffer.alloc(16), ...runs]);
  compressed.writeUInt32LE(compressed.length - 4, 0);
  compressed.writeUInt32LE(rtf.length, 4);
  compressed.write("LZFu", 8);
  return compressed;
}
