// Has a child encode renditions, and moves its output into a staging directory.
import { lstatSync, mkdirSync, realpathSync } from "node:fs";
import { chmod, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ProofsheetError } from "../../common/errors.ts";
import { renameWithRetry } from "../../platform/file-system.ts";
import type { Rendition } from "../manifest/manifest.ts";
import { buildRenditionRecipe } from "../manifest/recipe.ts";
import { getAttribution, type RetainedMetadata } from "../manifest/retained-fields.ts";
import { type EncoderOutput, MAX_INLINE_BYTES } from "../tasks/encoder-types.ts";
import type { BuildContext } from "./context.ts";
import { computeDigest, type Digest, hashFile } from "./hash.ts";
import { createEncodeSchema } from "./result-schemas.ts";

/** The staging directory has hard links to published files, so a child may write only to this subdirectory of it. */
const OUTPUT_SUBDIRECTORY = "output";

type StagedOutput = Omit<EncoderOutput, "renditions"> & {
  renditions: Rendition[];
  metadata: RetainedMetadata;
};

/**
 * Adds the renditions that are not in `existingFiles` to `stagingDirectory`, flushed. With `usesOutputDirectory`, the
 * child writes files instead of returning bytes, which costs a new process.
 */
export async function stageRenditions(
  context: BuildContext,
  stagingDirectory: string,
  existingFiles: string[],
  usesOutputDirectory = context.format.renditions === "video" ||
    context.original.source.size > MAX_INLINE_BYTES,
): Promise<StagedOutput> {
  const { job, original, format } = context;
  // The path must be resolved, since a sandbox contains none of the symlinks that lead to it.
  const outputDirectory = usesOutputDirectory
    ? join(realpathSync(stagingDirectory), OUTPUT_SUBDIRECTORY)
    : undefined;
  if (outputDirectory) mkdirSync(outputDirectory);
  const request = { ladder: job.ladder, existingFiles, outputDirectory };
  const schema = createEncodeSchema(format.renditions ?? "image", request);
  const output = await original.callChild("encodeRenditions", [request], { schema, outputDirectory });
  if (output === "needs-directory") return stageRenditions(context, stagingDirectory, existingFiles, true);

  const attribution = getAttribution(output.metadata);
  const writes = output.renditions.map(async ({ file, width, height, data }) => {
    const digest = await (data
      ? writeRendition(join(stagingDirectory, file), data, original.signal)
      : moveRendition(stagingDirectory, file, original.signal));
    const recipe = buildRenditionRecipe(file, job.ladder, attribution);
    return { file, width, height, ...digest, recipe, ...(attribution && { hasAttribution: true }) };
  });
  // The caller removes the directory after a failure, so no write may still be pending.
  await Promise.allSettled(writes);
  const renditions = await Promise.all(writes);
  // This discards any other file that the child created.
  if (outputDirectory) await rm(outputDirectory, { recursive: true });
  return { ...output, renditions };
}

async function writeRendition(path: string, data: Uint8Array, signal: AbortSignal): Promise<Digest> {
  await writeFile(path, data, { flag: "wx", flush: true });
  return computeDigest([data], signal);
}

/** The file is checked after the move, when no child can replace it. */
async function moveRendition(stagingDirectory: string, file: string, signal: AbortSignal): Promise<Digest> {
  const [outputPath, path] = [
    join(stagingDirectory, OUTPUT_SUBDIRECTORY, file),
    join(stagingDirectory, file),
  ];
  if (lstatSync(outputPath, { throwIfNoEntry: false })) renameWithRetry(outputPath, path);
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats?.isFile() || stats.nlink > 1)
    throw new ProofsheetError(
      "internal",
      `Expected a child process to write ${file} as a regular file with one link.`,
    );
  // The directory's mode reflects this process's umask. FAT and SMB may not support chmod.
  const mode = lstatSync(stagingDirectory).mode & 0o666;
  if ((stats.mode & 0o7777) !== mode) await chmod(path, mode).catch(() => {});
  return hashFile(path, signal, { flush: true });
}
