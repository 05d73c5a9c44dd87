// The XMP that Adobe's programs write, as plain text, near the start of EPS and Illustrator files.
import { decodeXML } from "entities/decode";
import type { FileMetadata } from "../../common/metadata.ts";

/** Returns the first XMP packet, or an empty string. */
export function extractXmp(start: Buffer): string {
  const from = start.indexOf("<rdf:RDF");
  const to = from < 0 ? -1 : start.indexOf("</rdf:RDF>", from);
  return to < 0 ? "" : start.toString("utf8", from, to);
}

/** Returns a JPEG, usually 256 pixels on its longer side. Older files have the prefix "xap". */
export function extractXmpThumbnail(xmp: string): Buffer | undefined {
  const base64 = /\bx[am]pGImg:image(?:>|=["'])([^<"']+)/.exec(xmp)?.[1];
  return base64 ? Buffer.from(decodeXML(base64), "base64") : undefined;
}

export function parseXmpMetadata(xmp: string): FileMetadata {
  const readProperty = (name: string) =>
    decodeXML(new RegExp(`<dc:${name}>\\s*<rdf:\\w+>\\s*<rdf:li[^<>]*>([^<]*)`).exec(xmp)?.[1] ?? "");
  return {
    title: readProperty("title"),
    caption: readProperty("description"),
    author: readProperty("creator"),
    copyright: readProperty("rights"),
  };
}
