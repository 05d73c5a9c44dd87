// A web archive: a page and the files that it links, as the parts of one MIME message.

import { ProofsheetError } from "../../common/errors.ts";
import type { Source } from "../../common/source.ts";
import type { DecodeContext, Decoder } from "../../image/decoder.ts";
import { MEMORY_PER_BYTE, type Part, splitMime } from "../../parsers/mime.ts";
import { decodeSite } from "./html.ts";
import { parsePageMetadata } from "./metadata.ts";
import { getPartUrl, serveParts } from "./parts.ts";
import { truncateHtml } from "./truncate-html.ts";

export const decodeImage: Decoder["decodeImage"] = async (source, spec, context) => {
  const { parts, page } = await readArchive(source, context);
  return decodeSite(spec, context, () => ({ path: `/${parts.indexOf(page)}`, serve: serveParts(parts) }));
};

export const readMetadata: Decoder["readMetadata"] = async (source, context) => ({
  ...parsePageMetadata(truncateHtml(await (await readArchive(source, context)).page.readText())),
  mime: "application/x-mimearchive",
});

async function readArchive(source: Source, context: DecodeContext): Promise<{ parts: Part[]; page: Part }> {
  await context.reserveMemory(MEMORY_PER_BYTE * source.size);
  const parts = (await splitMime(await source.read(0, source.size))).filter(({ node }) => !node.multipart);
  const pages = parts.filter(({ type }) => /html/.test(type));
  // Excel's first page only has a script that shows the sheets.
  const page = pages.find((part) => /^file:.*\/sheet0*1\.htm$/.test(getPartUrl(part))) ?? pages[0];
  if (!page) throw new ProofsheetError("corrupt", "The web archive contains no HTML part.");
  return { parts, page };
}
