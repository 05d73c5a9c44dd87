import { asProofsheetError, type PlainError, ProofsheetError } from "../common/errors.ts";
import { type FileHandle, getFileVersion, isSameVersion, type Source } from "../common/source.ts";
import { MiB } from "../common/units.ts";
import type { Format } from "../formats/format.ts";
import { isText } from "../formats/is-text.ts";
import type { RenditionsJob, RenditionsResult } from "./build/job-types.ts";
import { listPathPrefixes } from "./manifest/mapping.ts";
import { buildRecipe } from "./manifest/recipe.ts";
import { hasTypeScriptExtension, isMediaName } from "./plan/names.ts";
import { toSkippedEntry } from "./plan/originals.ts";
import type { PendingFile } from "./plan/types.ts";
import {
  createFailedResult,
  createSkippedResult,
  type FileResult,
  RECIPE_CHANGED,
  UP_TO_DATE,
} from "./report.ts";
import type { SyncContext } from "./sync-context.ts";

export const NOT_MEDIA_REASON = "not a known kind of photo or video";
const CHANGE_REASONS = {
  time: "only its time changed",
  metadata: "only its metadata changed",
  recipe: RECIPE_CHANGED,
};

/**
 * The initial memory estimate of a job. An estimate as low as a thumbnail's would start children that can only wait.
 */
const TYPICAL_MEMORY_BYTES = 160 * MiB;
const MEMORY_PER_INPUT_BYTE = 200;

/** Returns the job that builds `file`, or a `FileResult` if it has none. */
export async function createBuildJob(
  context: SyncContext,
  file: PendingFile,
  blocked: Map<string, PlainError>,
): Promise<RenditionsJob | FileResult> {
  const job = await createJobForFormat(context, file);
  if ("result" in job) return job.result;
  const [conflictError = file.conflictError] = listPathPrefixes(file.path).flatMap(
    (directory) => blocked.get(directory) ?? [],
  );
  if (conflictError) return createFailedResult(file.path, conflictError);
  const matchesPlan = isSameVersion(job.fileVersion, file) && job.ctimeMs === file.ctimeMs;
  const hints = matchesPlan && { sha256: file.sha256, reuseSource: file.reuseSource?.path };
  return { ...job, ...hints, verify: context.options.verify };
}

/** Converts a job's result or error to a `FileResult`. */
export function toFileResult(
  { path, reason, reuseSource }: PendingFile,
  jobResult: RenditionsResult | ProofsheetError,
): FileResult {
  if (jobResult instanceof Error)
    return jobResult.code === "not-found"
      ? createSkippedResult(path, jobResult.message)
      : createFailedResult(path, jobResult);
  const { outcome, bytes, corruptionReason, change, note } = jobResult;
  if (outcome === "skipped") return createSkippedResult(path, NOT_MEDIA_REASON);
  if (outcome === "built")
    return { path, outcome, reason: corruptionReason ?? reason, bytes, ...(note && { note }) };
  if (outcome === "unchanged") return { path, outcome, reason: UP_TO_DATE };
  return change
    ? { path, outcome, reason: CHANGE_REASONS[change] }
    : { path, outcome, reason: "moved or copied", from: reuseSource?.path };
}

/** Detects an original's format from its first bytes. Returns a job for it, or the reason that it has none. */
export async function createJobForFormat(
  context: SyncContext,
  file: PendingFile,
): Promise<RenditionsJob | ReturnType<typeof toSkippedEntry>> {
  const { path, existingBuild } = file;
  const skipAsNonMedia = () => {
    context.nonMediaCache?.add(file);
    return { result: createSkippedResult(path, NOT_MEDIA_REASON), removalCause: "not-media" } as const;
  };
  if (!existingBuild && !context.options.verify && context.nonMediaCache?.has(file)) return skipAsNonMedia();
  let source: FileHandle;
  try {
    source = await context.storage.openFile(path, context.policy);
  } catch (error) {
    return toSkippedEntry(path, error);
  }
  try {
    const format = await detectMediaFormat(context, source, existingBuild !== undefined)
      // A failed read from an object store can look like another format; this throws the read error.
      .finally(() => source.isUnchanged());
    const recipe = format && buildRecipe(format, context.ladder);
    if (!format || !recipe) return skipAsNonMedia();
    const { size, ctimeMs } = source;
    const { getJobResources } = await import("../formats/detect.ts");
    const cost = getJobResources(format, size, context.settings);
    cost.memory = Math.max(cost.memory, Math.min(TYPICAL_MEMORY_BYTES, size * MEMORY_PER_INPUT_BYTE));
    const fileVersion = getFileVersion(source);
    const { ladder } = context;
    const resources = { ...cost, canReduceMemory: true };
    return { task: "renditions", path, fileVersion, ctimeMs, format: format.name, recipe, ladder, resources };
  } catch (error) {
    return { result: createFailedResult(path, asProofsheetError(error)) };
  } finally {
    source.close();
  }
}

/**
 * Throws `corrupt` if an expected photo is an empty file, an error page or unrecognized data, since that is data loss
 * and must be reported.
 */
async function detectMediaFormat(
  { formats, settings }: SyncContext,
  source: Source,
  hasRenditions: boolean,
): Promise<Format | undefined> {
  const hasMediaName = isMediaName(source.path);
  const isExpectedMedia = hasMediaName || hasRenditions;
  // Imported lazily, since a run without changes does not need it.
  const { detectFormat } = await import("../formats/detect.ts");
  const format = await detectFormat(source, formats, settings).catch((error) => {
    if (error.code === "unsupported" || (error.code === "corrupt" && !isExpectedMedia)) return undefined;
    throw error;
  });
  if (format?.renditions || !isExpectedMedia) return format;
  const isTextual = source.size === 0 || isText(await source.read(0, 512));
  if (isTextual && !hasRenditions && hasTypeScriptExtension(source.path)) return format;
  if (format && source.size > 0 && !(isTextual && hasMediaName)) return format;
  const problem =
    source.size === 0
      ? "is empty"
      : `${hasMediaName ? "is named like" : "was"} a photo or video, but contains none that proofsheet can decode`;
  throw new ProofsheetError("corrupt", `The file ${problem}.`);
}
