import { join } from "node:path";
import { ProofsheetError } from "../../common/errors.ts";
import { fitInside, type Size } from "../../common/geometry.ts";
import { encodeImage } from "../../image/encoders.ts";
import type { FileTask } from "../../operations/file-task.ts";
import { getRenditionEncoding } from "../manifest/ladder.ts";
import { poster, selectVideoPresets } from "../manifest/presets.ts";
import type { EncoderInput, EncoderOutput } from "./encoder-types.ts";
import { computePlaceholder } from "./ladder.ts";

/** Writes a video's presets and its poster, except those that already exist. */
export async function buildWebVideo(
  { source, format, context }: FileTask,
  request: EncoderInput,
): Promise<EncoderOutput> {
  const { outputDirectory, ladder, attribution, existingFiles, saveRendition } = request;
  const { transcode } = await format.load();
  if (!transcode)
    throw new ProofsheetError("unsupported", `The format "${format.name}" cannot transcode video.`);
  if (!outputDirectory) throw new ProofsheetError("internal", "Expected an outputDirectory for a video.");
  const listTargets = (size: Size) =>
    selectVideoPresets(size, ladder.video)
      .filter(({ file }) => !existingFiles.includes(file))
      .map((preset) => ({ ...preset, attribution, path: join(outputDirectory, preset.file) }));
  const video = await transcode(source, { getTargets: listTargets, posterBox: poster.box }, context);

  const renditions: EncoderOutput["renditions"] = [];
  for (const { file, width, height } of listTargets(video)) renditions.push({ file, width, height });
  const { image } = video.poster;
  const placeholder = await computePlaceholder(image);
  if (!existingFiles.includes(poster.file)) {
    // The poster's size is independent of the ladder's presets, so that changing them does not rebuild it.
    const size = fitInside(selectVideoPresets(video)[0] as Size, poster.box);
    const encoding = { ...getRenditionEncoding("webp", ladder), attribution };
    const { data } = await encodeImage(image.resize({ ...size, fit: "fill" }), encoding);
    await saveRendition(poster.file, data);
    renditions.push({ file: poster.file, ...size });
  }
  const { width, height, duration } = video;
  return { width, height, duration, placeholder, renditions };
}
