import { isDeepStrictEqual } from "node:util";
import { ProofsheetError } from "../../common/errors.ts";
import type { ManifestOrigin } from "../manifest/manifest.ts";
import { buildRecipe, getBuildSettings } from "../manifest/recipe.ts";
import { CORRUPT_MANIFEST_REASON, getManifestConflictError } from "../output/errors.ts";
import { readLadder } from "../output/ladder-file.ts";
import type { PublishTarget } from "../output/publish.ts";
import {
  findMissingFile,
  isBuiltFrom,
  isManifest,
  listRenditionFiles,
} from "../output/rendition-directory.ts";
import type { BuildContext } from "./context.ts";
import { hashFile } from "./hash.ts";
import type { RenditionsResult } from "./job-types.ts";
import { findReuse, type ReusePlan } from "./reuse.ts";

/** What a job must write, and its expected result. */
export type BuildDecision = { result: RenditionsResult } & (
  | { write: "nothing" }
  | ({ write: "manifest"; reuse: ReusePlan } & BuildTarget)
  | ({ write: "directory"; reuse?: ReusePlan } & BuildTarget)
);

interface BuildTarget {
  publishTarget: PublishTarget;
  origin: ManifestOrigin;
}

export const UNCHANGED: RenditionsResult = { outcome: "unchanged", bytes: 0 };
const REUSED: RenditionsResult = { outcome: "reused", bytes: 0 };

/** Decides what the job must write. Read-only. Rereads the directory, which may have changed after planning. */
export async function planBuild(context: BuildContext): Promise<BuildDecision> {
  const { job, original, format, settings, tree } = context;
  const { path, ctimeMs, ladder, verify } = job;
  const recipe = buildRecipe(format, ladder, settings) as string;
  const previous = tree.readManifest(path);
  const conflictError = getManifestConflictError(path, previous);
  if (conflictError) throw conflictError;
  const isSameVersion = isBuiltFrom(previous, original.source);
  const isCurrent =
    isSameVersion && previous.source.ctimeMs === ctimeMs && [recipe, job.recipe].includes(previous.recipe);
  if (isCurrent && !verify && !findMissingFile(tree.resolvePath(path), listRenditionFiles(previous)))
    return { write: "nothing", result: UNCHANGED };

  const sha256 = job.sha256 ?? (await original.computeSha256({ retainsDownload: true }));
  const origin = {
    source: { ...job.fileVersion, ctimeMs, sha256 },
    recipe,
    build: getBuildSettings(format, ladder),
  };
  const publishTarget: PublishTarget = {
    ...{ path, previous, recipe, source: original.source },
    assertUnchanged: () => assertPublishable(context),
    computeSha256: async (file) => (await hashFile(file, original.signal)).sha256,
  };
  const reuse = await findReuse(context, previous, sha256);
  const target = { publishTarget, origin };
  const isEdited = isManifest(previous) && previous.source.sha256 !== sha256;
  if (!reuse || reuse.reusable.length < reuse.files.length) {
    let corruptionReason = previous === "corrupt" ? CORRUPT_MANIFEST_REASON : reuse?.corruptionReason;
    if (isCurrent && isEdited) corruptionReason = "the original changed, though its size and time did not";
    return { write: "directory", ...target, reuse, result: { outcome: "built", bytes: 0, corruptionReason } };
  }
  if (!isManifest(previous) || reuse.reusable.some((reusable) => reusable.path !== path))
    return { write: "directory", ...target, reuse, result: REUSED };

  // Every rendition is already in this original's directory.
  const dropsFiles = previous.renditions.length > reuse.files.length;
  const { takenAt, caption } = reuse.metadata;
  const hasRecipeChange = dropsFiles || previous.takenAt !== takenAt || previous.caption !== caption;
  const change = isEdited ? "metadata" : hasRecipeChange ? "recipe" : isSameVersion ? undefined : "time";
  if (isCurrent && !change) return { write: "nothing", result: UNCHANGED };
  const result = change ? ({ ...REUSED, change } as const) : UNCHANGED;
  return { write: dropsFiles ? "directory" : "manifest", ...target, reuse, result };
}

async function assertPublishable({ job: { ladder }, original, tree }: BuildContext): Promise<void> {
  await original.assertUnchanged();
  original.signal.throwIfAborted();
  // A job with an outdated ladder could republish what a later sync has removed.
  if (!isDeepStrictEqual(readLadder(tree.root) ?? ladder, ladder))
    throw new ProofsheetError("busy", "Another sync changed the tree's ladder during the build.");
}
