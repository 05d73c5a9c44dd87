import { createFileChangedError } from "../../common/errors.ts";
import type { Source } from "../../common/source.ts";
import { KiB, MiB } from "../../common/units.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import type { Member } from "../../parsers/member.ts";
import type { Archive, ListingExtent } from "./archive.ts";
import { detectArchiveKind, isZip, SIGNATURE_BYTES } from "./kinds.ts";

const INITIAL_ENTRY_COUNT = 2000;
/** A single name may be 64 KiB long. */
const MAX_NAME_BYTES = 16 * MiB;

export async function openArchive(
  source: Source,
  extent: ListingExtent,
  context: DecodeContext,
): Promise<Archive> {
  const { limits } = context.settings;
  const maxEntries =
    extent === "start" ? Math.min(INITIAL_ENTRY_COUNT, limits.archiveEntries) : limits.archiveEntries;
  const head = await source.read(0, SIGNATURE_BYTES);
  const kind = detectArchiveKind(head);
  if (kind || !isZip(head)) {
    const { openWithBsdtar } = await import("./with-bsdtar.ts");
    const options = { extent, entries: maxEntries, nameBytes: MAX_NAME_BYTES };
    return openWithBsdtar(source, kind ?? "tar", options, context);
  }

  const { openZip } = await import("../../parsers/zip.ts");
  const zip = await openZip(source, limits);
  async function reopenAndRead(memberIndex: number): Promise<Buffer> {
    let index = 0;
    for await (const member of (await openZip(source, limits)).members)
      if (index++ === memberIndex) return member.read();
    throw createFileChangedError();
  }
  /** Returns a copy of the member without yauzl's record. */
  function createLazyMember({ name, size, encrypted }: Member, index: number): Member {
    return { name, size, encrypted, read: () => reopenAndRead(index) };
  }
  if (Math.min(zip.count, maxEntries) > INITIAL_ENTRY_COUNT)
    await context.reserveMemory(32 * MiB + zip.count * KiB);
  const members: Member[] = [];
  let nameBytes = 0;
  for await (const member of zip.members) {
    nameBytes += member.name.length;
    // yauzl's member record is several times the size of ours, so only the first `INITIAL_ENTRY_COUNT` are retained.
    members.push(members.length < INITIAL_ENTRY_COUNT ? member : createLazyMember(member, members.length));
    if (members.length >= maxEntries || nameBytes > MAX_NAME_BYTES) break;
  }
  return { members, isComplete: members.length === zip.count, declaredCount: zip.count };
}
