import { rm } from "node:fs/promises";
import { join } from "node:path";
import { ProofsheetError } from "../../common/errors.ts";
import { getLadderBox, isFullRendition } from "../manifest/ladder.ts";
import {
  getManifestVersion,
  type Manifest,
  type ManifestOrigin,
  type Rendition,
} from "../manifest/manifest.ts";
import type { RetainedMetadata } from "../manifest/retained-fields.ts";
import { ConcurrentWriteError, translateDerivedError } from "../output/errors.ts";
import { publishDirectory, publishManifest } from "../output/publish.ts";
import { isManifest } from "../output/rendition-directory.ts";
import type { EncoderOutput, MediaDescription } from "../tasks/encoder-types.ts";
import type { BuildContext } from "./context.ts";
import { type BuildDecision, planBuild, UNCHANGED } from "./decision.ts";
import { stageRenditions } from "./encode.ts";
import type { RenditionsResult } from "./job-types.ts";
import { booleanSchema, pixelsSchema } from "./result-schemas.ts";
import { findReplacedPoster, linkRendition } from "./reuse.ts";

const MAX_ATTEMPTS = 4;
const DOWNSCALE_REASONS = {
  webp: "that is the WebP size limit",
  memory: "a larger one would not fit in memory",
};

/**
 * Updates one original's rendition directory or, for a `forecast`, only plans the update. It is idempotent, and safe to
 * run concurrently or to kill.
 */
export async function buildRenditions(context: BuildContext): Promise<RenditionsResult> {
  for (let attempt = 1; ; attempt++) {
    try {
      const decision = await planBuild(context);
      if (decision.write === "nothing" || context.job.task === "forecast") return decision.result;
      if (decision.write === "directory") return await writeDirectory(context, decision);
      return await writeManifest(context, decision);
    } catch (error) {
      if (!(error instanceof ConcurrentWriteError) || attempt === MAX_ATTEMPTS)
        throw translateDerivedError(error);
    }
  }
}

async function writeManifest(
  context: BuildContext,
  { reuse, origin, publishTarget, result }: BuildDecision & { write: "manifest" },
): Promise<RenditionsResult> {
  const { job, original, tree } = context;
  const { base, reusable, metadata } = reuse;
  let { pixels } = base;
  // The first releases recorded no `pixels`, and users who publish captions are likely to edit them.
  if (!pixels && base.kind === "image" && job.ladder.keep.includes("caption"))
    pixels = await original.callChild("computePixelHash", [getLadderBox(job.ladder).width], {
      schema: pixelsSchema,
    });
  const renditions = reusable.map(({ rendition }) => rendition);
  const manifest = createManifest(context, origin, { ...base, pixels }, metadata, renditions);
  return (await publishManifest(tree, publishTarget, manifest)) ? result : UNCHANGED;
}

async function writeDirectory(
  context: BuildContext,
  { reuse, origin, publishTarget, result }: BuildDecision & { write: "directory" },
): Promise<RenditionsResult> {
  const { job, original, format, tree } = context;
  const populateDirectory = async (directory: string): Promise<Manifest> => {
    const renditions: Rendition[] = [];
    for (const reusable of reuse?.reusable ?? [])
      if (await linkRendition(context, reusable, directory)) renditions.push(reusable.rendition);
    if (renditions.length === reuse?.files.length)
      return createManifest(context, origin, reuse.base, reuse.metadata, renditions);

    // A rebuild of a video must not discard a poster that the user supplied.
    const replacedPoster =
      !reuse &&
      !job.verify &&
      (await findReplacedPoster(context, publishTarget.previous, origin.source.sha256));
    if (replacedPoster && (await linkRendition(context, replacedPoster, directory)))
      renditions.push(replacedPoster.rendition);

    const linkedFiles = renditions.map(({ file }) => file);
    let output = await stageRenditions(context, directory, linkedFiles);
    // A RAW file's preview and its developed sensor data differ in size and appearance, and must not share a ladder.
    if (reuse?.base.kind === "image" && renditions.length > 0 && output.width !== reuse.base.width) {
      for (const { file } of [...renditions.splice(0), ...output.renditions]) await rm(join(directory, file));
      output = await stageRenditions(context, directory, []);
    }
    const bytes = output.renditions.reduce((sum, rendition) => sum + rendition.bytes, 0);
    const { corruptionReason } = result;
    result = { outcome: "built", bytes, corruptionReason, note: formatDownscaleNote(output) };
    // Without `reuse`, the only linked rendition is the poster, which is last in a manifest.
    renditions.unshift(...output.renditions);
    if (reuse && renditions.length > output.renditions.length)
      renditions.sort((a, b) => reuse.files.indexOf(a.file) - reuse.files.indexOf(b.file));
    const description = { ...output, duration: reuse?.base.duration ?? output.duration };
    return createManifest(context, origin, description, output.metadata, renditions);
  };
  try {
    return (await publishDirectory(tree, publishTarget, populateDirectory)) ? result : UNCHANGED;
  } catch (error) {
    const isUnsupported = error instanceof ProofsheetError && error.code === "unsupported";
    const mayBeAudio = isUnsupported && format.renditions === "video" && !isManifest(publishTarget.previous);
    if (!mayBeAudio || !(await original.callChild("isAudioOnly", [], { schema: booleanSchema }))) throw error;
    return { outcome: "skipped", bytes: 0 };
  }
}

/** Copies fields by name, so that an earlier manifest's metadata that is no longer in `keep` is not carried over. */
function createManifest(
  { format }: BuildContext,
  origin: ManifestOrigin,
  { width, height, duration, pixels, placeholder }: MediaDescription,
  { takenAt, caption }: RetainedMetadata,
  renditions: Rendition[],
): Manifest {
  return {
    version: getManifestVersion(renditions),
    kind: format.renditions ?? "image",
    ...origin,
    ...{ width, height, duration, pixels, placeholder, takenAt, caption, renditions },
  };
}

function formatDownscaleNote({ width, height, renditions, exceededLimit }: EncoderOutput) {
  const full = renditions.findLast(isFullRendition);
  if (!full || !exceededLimit) return undefined;
  return `The photo is ${width}x${height} and its ${full.file} is ${full.width}x${full.height}, since ${DOWNSCALE_REASONS[exceededLimit]}.`;
}
