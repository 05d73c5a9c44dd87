// Detects comic archives and orders their pages.

import { ignoreUnlessRetryable } from "../../common/decode-errors.ts";
import type { Source } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import type { Member } from "../../parsers/member.ts";
import { getExtension } from "../format.ts";
import type { Archive } from "./archive.ts";
import { compareNatural, isComic, isImageName } from "./names.ts";
import { openArchive } from "./open.ts";

/**
 * Returns the archive with `pages` in natural order, except that a declared cover comes first. `pages` is empty unless
 * it is a comic.
 */
export async function openComicPages(
  source: Source,
  context: DecodeContext,
): Promise<Archive & { pages: Member[] }> {
  const containsComic = ({ members }: Archive) => isComic(members.map(({ name }) => name));
  let archive = await openArchive(source, "start", context);
  if (!archive.isComplete && containsComic(archive)) archive = await openArchive(source, "full", context);
  // An incomplete listing may omit any kind of member, so the file extension decides.
  const isConclusive = archive.isComplete || /^cb[rtz7]$/.test(getExtension(source.path));
  if (!isConclusive || !containsComic(archive)) return { ...archive, pages: [] };

  // A later member replaces an earlier one with the same name.
  const members = [...new Map(archive.members.map((member) => [member.name, member])).values()];
  const pages = members
    .filter(({ name, size }) => size > 0 && isImageName(name))
    .sort((a, b) => compareNatural(a.name, b.name));
  const comicInfo = members.find(({ name }) => /(^|\/)ComicInfo\.xml$/i.test(name));
  const coverIndex = comicInfo && (await readCoverIndex(comicInfo).catch(ignoreUnlessRetryable));
  return { ...archive, pages: coverIndex ? [...pages.splice(coverIndex, 1), ...pages] : pages };
}

/** Returns the zero-based page index of the cover that ComicInfo.xml declares. */
async function readCoverIndex(comicInfo: Member): Promise<number | undefined> {
  if (comicInfo.encrypted || comicInfo.size > MiB) return undefined;
  const { getAttribute, findTags, XmlReader } = await import("../../parsers/xml.ts");
  const pages = findTags(await new XmlReader([await comicInfo.read()]).readRemaining(), "Page");
  const cover = pages.find((page) => /\bFrontCover\b/.test(getAttribute(page, "Type") ?? ""));
  return Math.max(0, Number(getAttribute(cover, "Image")));
}
