/** Charset names of the Windows code pages that iconv-lite does not support by number. */
const CHARSETS: Record<number, string> = {
  10000: "macintosh",
  20127: "ascii",
  20866: "koi8-r",
  21866: "koi8-u",
  50220: "iso-2022-jp",
  50221: "iso-2022-jp",
  50222: "iso-2022-jp",
  51932: "euc-jp",
  51949: "euc-kr",
  54936: "gb18030",
  65001: "utf-8",
};

/** Maps each Windows ANSI code page to the code pages that email uses for the same script. */
const MAIL_CODE_PAGES: Record<number, number[]> = {
  874: [],
  932: [50220, 50221, 50222, 51932],
  936: [52936, 54936],
  949: [50225, 51949],
  950: [],
  1250: [28592],
  1251: [20866, 21866, 28595],
  1252: [28591, 28605],
  1253: [28597],
  1254: [28599],
  1255: [28598, 38598],
  1256: [28596],
  1257: [28594, 28603],
  1258: [],
};

/** Returns the iconv-lite name of an 8-bit `codePage`. iconv-lite may not support it. */
export function getCharsetName(codePage: number): string {
  return CHARSETS[codePage] ?? `cp${codePage}`;
}

/** Returns the Windows code page for the same script, or 0 if `codePage` implies no script, as with UTF-8. */
export function getWindowsCodePage(codePage: number): number {
  const match = Object.entries(MAIL_CODE_PAGES).find(([windowsCodePage, mailCodePages]) =>
    [Number(windowsCodePage), ...mailCodePages].includes(codePage),
  );
  return Number(match?.[0] ?? 0);
}
