import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { FileTask } from "../../operations/file-task.ts";
import { getAttribution, type RetainedMetadata } from "../manifest/retained-fields.ts";
import { throwDerivedError } from "../output/errors.ts";
import { type EncodeRequest, type EncoderOutput, MAX_INLINE_BYTES } from "./encoder-types.ts";
import { buildLadder } from "./ladder.ts";
import { readRetainedMetadata } from "./retained-metadata.ts";

/**
 * Encodes the renditions that are not in `request.existingFiles`. Returns `"needs-directory"` if they exceed
 * `MAX_INLINE_BYTES` and there is no `request.outputDirectory`.
 */
export async function encodeRenditions(
  task: FileTask,
  request: EncodeRequest,
): Promise<(EncoderOutput & { metadata: RetainedMetadata }) | "needs-directory"> {
  const { ladder, outputDirectory } = request;
  const dataByFile = new Map<string, Uint8Array>();
  let inlineBytes = 0;
  // Encoders produce buffers, so that a full disk is reported as a system error and not as a corrupt image.
  async function saveRendition(file: string, data: Uint8Array): Promise<void> {
    if (outputDirectory) return writeFile(join(outputDirectory, file), data).catch(throwDerivedError);
    inlineBytes += data.length;
    if (inlineBytes > MAX_INLINE_BYTES) throw new RangeError("The renditions exceed MAX_INLINE_BYTES.");
    dataByFile.set(file, data);
  }

  if (task.source.isRemote) await task.source.onDisk();
  const metadata = await readRetainedMetadata(task, ladder.keep);
  const encode =
    task.format.renditions === "video" ? (await import("./video.ts")).buildWebVideo : buildLadder;
  try {
    const output = await encode(task, { ...request, attribution: getAttribution(metadata), saveRendition });
    for (const rendition of output.renditions) rendition.data = dataByFile.get(rendition.file);
    return { ...output, metadata };
  } catch (error) {
    if (inlineBytes > MAX_INLINE_BYTES) return "needs-directory";
    throw error;
  }
}
