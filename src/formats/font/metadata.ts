import { runParser } from "../../common/decode-errors.ts";
import type { Decoder } from "../../image/decoder.ts";
import { openFont } from "./decoder.ts";

/** MIME types by the file's first four bytes. */
const MIME_BY_SIGNATURE: Record<string, string> = {
  OTTO: "font/otf",
  ttcf: "font/collection",
  wOFF: "font/woff",
  wOF2: "font/woff2",
};

export const readMetadata: Decoder["readMetadata"] = async (source, context) => {
  const font = await openFont(source, context);
  // fontkit returns bytes for a name in an unknown encoding.
  const [title, caption, author, copyright] = ["fullName", "description", "designer", "copyright"]
    .map((key) => runParser(() => font.getName(key, "en")))
    .map((name) => (typeof name === "string" ? name : undefined));
  const mime = MIME_BY_SIGNATURE[(await source.read(0, 4)).toString("latin1")] ?? "font/ttf";
  return { mime, title, caption, author, copyright };
};
