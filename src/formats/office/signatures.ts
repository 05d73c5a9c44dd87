/** In hexadecimal: Word 2's magic number, or the first record of a workbook from Excel 2 on. */
const RAW_STREAM_SIGNATURE = /^(dba52d00|090[0248](0[4-9a-f]|10)00....(0500|1000|2000|0001))/;
const FLAT_ROOT =
  /^[^<]{0,16}(?:<[?!][^<]*)*<(?:\w+:)?(?:Workbook\s[^<>]*urn:schemas-microsoft-com:office:spreadsheet|wordDocument\s[^<>]*\/word\/2003\/wordml|document\s[^<>]*mimetype=["']application\/vnd\.oasis\.opendocument\.(?:text|spreadsheet|presentation|graphics))/;

/** Whether a file is the stream that later versions of Word and Excel wrap in a compound file. */
export function isRawOfficeStream(head: Buffer): boolean {
  return RAW_STREAM_SIGNATURE.test(head.toString("hex", 0, 8));
}

/** Whether a file is a single-file XML document. The zero bytes of UTF-16 are ignored. */
export function isFlat(head: string): boolean {
  return FLAT_ROOT.test(head.replaceAll("\0", ""));
}
