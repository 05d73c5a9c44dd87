import iconv from "iconv-lite";
import { chardet } from "jschardet";

// The encodings that current editors and spreadsheets write and iconv-lite supports. Each additional one reduces
// detection accuracy on short files.
const includeEncodings = [
  ...["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"],
  ...["cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258", "cp874"],
  ...["cp932", "shift_jis", "euc-kr", "euc-jp", "iso-2022-jp", "cp949", "gb18030", "big5"],
  ...["ascii", "iso8859-1", "iso8859-15", "iso8859-2", "iso8859-5", "iso8859-7", "koi8-r"],
];

/** Returns the detector's name for the encoding of `bytes`, which iconv-lite accepts. */
export function detectEncoding(bytes: Buffer, otherEncodings: string[] = []): string {
  const options = { includeEncodings: [...includeEncodings, ...otherEncodings], maxBytes: bytes.length + 1 };
  return chardet.detect(bytes, options).encoding ?? "utf-8";
}

/** Decodes `bytes`, stripping any byte order mark. Respects a charset declared in HTML or XML. */
export function decodeText(bytes: Buffer, otherEncodings: string[] = []): string {
  return iconv.decode(bytes, detectEncoding(bytes, otherEncodings), {
    // chardet reports "UTF-16" for both byte orders if there is a BOM, and iconv-lite does not read the BOM.
    defaultEncoding: bytes[0] === 0xfe ? "utf-16be" : undefined,
  });
}
