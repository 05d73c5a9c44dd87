import { ProofsheetError } from "../../common/errors.ts";
import { createPageNotFoundError } from "../../common/image-spec.ts";
import type { Decoder } from "../../image/decoder.ts";
import { createEncryptedArchiveError } from "../../parsers/member.ts";
import { openComicPages } from "../archive/comic-pages.ts";
import { createListingDecoder } from "../archive/listing.ts";
import { decodeEmbedded } from "../embedded-image.ts";

export { readContent } from "../archive/listing.ts";

/** Decodes a comic page. Renders the listing if the archive is not a comic or its pages are encrypted. */
export const decodeImage: Decoder["decodeImage"] = async (source, spec, context) => {
  const { pages, ...archive } = await openComicPages(source, context);
  const page = pages[spec.page - 1];
  if (page && !page.encrypted) return decodeEmbedded(await page.read(), spec, context);
  if (spec.page === 1) return createListingDecoder(archive)(source, spec, context);
  if (page) throw createEncryptedArchiveError();
  if (pages.length > 0 && !archive.isComplete) {
    throw new ProofsheetError("unsupported", `This archive cannot be read past page ${pages.length}.`);
  }
  throw createPageNotFoundError(spec.page, Math.max(1, pages.length));
};

export const readMetadata: Decoder["readMetadata"] = async (source, context) => {
  const { pages, mime } = await openComicPages(source, context);
  return { mime, pages: pages.length || undefined };
};
