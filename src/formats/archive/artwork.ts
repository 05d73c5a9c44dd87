import { ProofsheetError } from "../../common/errors.ts";
import type { Source } from "../../common/source.ts";
import type { DecodeContext, Decoder } from "../../image/decoder.ts";
import { readZipMembers } from "../../parsers/zip.ts";
import { decodeEmbedded } from "../embedded-image.ts";
import { detectArtwork } from "./names.ts";

/** Decodes the merged preview image that the authoring program saved in the archive. */
export const decodeImage: Decoder["decodeImage"] = async (source, spec, context) => {
  const { previewMember } = await openArtwork(source, context);
  await context.reserveMemory(2 * Math.min(previewMember.size, context.settings.limits.archiveEntryBytes));
  return decodeEmbedded(await previewMember.read(), spec, context);
};

export const readMetadata: Decoder["readMetadata"] = async (source, context) => ({
  mime: (await openArtwork(source, context)).mime,
});

async function openArtwork(source: Source, { settings }: DecodeContext) {
  const members = await readZipMembers(source, settings.limits);
  const artwork = detectArtwork([...members.keys()]);
  const previewMember = artwork && members.get(artwork.imageName);
  if (!previewMember) throw new ProofsheetError("unsupported", "The file was saved without a preview image.");
  return { mime: artwork.mime, previewMember };
}
