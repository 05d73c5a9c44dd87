// Finds the renditions that need no encoding, in an original's own directory and in its reuse source.

import { lstatSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { getResourceCode } from "../../common/resource-errors.ts";
import { getLadderBox, listImageRenditions, toAnimationLadder } from "../manifest/ladder.ts";
import type { Manifest, Rendition } from "../manifest/manifest.ts";
import type { MigratedManifest } from "../manifest/migration.ts";
import { listVideoFiles, poster } from "../manifest/presets.ts";
import { buildRenditionRecipe } from "../manifest/recipe.ts";
import { getAttribution, type RetainedMetadata } from "../manifest/retained-fields.ts";
import { isManifest, type ManifestState } from "../output/rendition-directory.ts";
import type { BuildContext } from "./context.ts";
import { hashFile } from "./hash.ts";
import { booleanSchema, createMetadataSchema, pixelsSchema } from "./result-schemas.ts";

/** The required renditions of an original, and those that existing directories provide. */
export interface ReusePlan {
  /** Describes the same image or video as the original. */
  base: Manifest;
  metadata: RetainedMetadata;
  /** Every file that the original requires, in manifest order. */
  files: string[];
  reusable: ReusableRendition[];
  /** Why an otherwise reusable file in its own directory is invalid. */
  corruptionReason?: string;
}

interface ReusableRendition {
  /** The rendition directory that contains it. */
  path: string;
  manifest: Manifest;
  rendition: Rendition;
}

/** `previous` is the state of the original's own directory, and `sha256` is the original's hash. */
export async function findReuse(
  context: BuildContext,
  previous: ManifestState,
  sha256: string,
): Promise<ReusePlan | undefined> {
  const { path, ladder, verify } = context.job;
  const reuseSource = await findReuseSource(context, sha256);
  const canReusePrevious =
    isManifest(previous) &&
    ((await isBuiltFromContent(context, previous, sha256)) ||
      (!reuseSource && (await hasOnlyMetadataEdits(context, previous, sha256))));
  const directories = [
    ...(canReusePrevious ? [{ path, manifest: previous }] : []),
    ...(reuseSource ? [reuseSource] : []),
  ];
  const base = directories[0]?.manifest;
  if (!base) return undefined;

  const { keep } = ladder;
  const schema = createMetadataSchema(keep);
  const metadata =
    keep.length > 0 ? await context.original.callChild("readRetainedMetadata", [keep], { schema }) : {};
  const reuse: ReusePlan = { base, metadata, files: await listExpectedFiles(context, base), reusable: [] };
  for (const file of reuse.files) {
    const recipe = buildRenditionRecipe(file, ladder, getAttribution(metadata));
    for (const directory of directories) {
      const rendition = directory.manifest.renditions.find((candidate) => candidate.file === file);
      if (rendition?.recipe !== recipe) continue;
      const isPrevious = directory.path === path;
      const corruptionReason = await findCorruption(context, directory.path, rendition, isPrevious && verify);
      if (isPrevious) reuse.corruptionReason ??= corruptionReason;
      if (corruptionReason) continue;
      // `pixels` must come from the largest decode that produced a rendition.
      if (!isPrevious) reuse.base = directory.manifest;
      reuse.reusable.push({ ...directory, rendition });
      break;
    }
  }
  return reuse;
}

/** Returns the poster of `previous` if the user has replaced it, and the video's `sha256` is unchanged. */
export async function findReplacedPoster(
  context: BuildContext,
  previous: ManifestState,
  sha256: string,
): Promise<ReusableRendition | undefined> {
  if (!isManifest(previous) || previous.source.sha256 !== sha256) return undefined;
  const { path } = context.job;
  const rendition = previous.renditions.find(({ file }) => file === poster.file);
  const isReplaced = rendition && (await findCorruption(context, path, rendition, true));
  // `linkRendition` rejects a file that is missing or does not decode.
  return isReplaced ? { path, manifest: previous, rendition } : undefined;
}

/**
 * Links a rendition into `stagingDirectory`. Returns false if it is missing or corrupt, and must be encoded. Without
 * `job.verify`, an image that the user has replaced is retained.
 */
export async function linkRendition(
  { job, original, tree }: BuildContext,
  { path, manifest, rendition }: ReusableRendition,
  stagingDirectory: string,
): Promise<boolean> {
  const file = join(stagingDirectory, rendition.file);
  let mayBeReplaced = false;
  try {
    await tree.linkFiles(path, [rendition.file], stagingDirectory);
    if ((await hashFile(file, original.signal, { flush: true })).sha256 === rendition.sha256) return true;
    // If the manifest has changed, a different file is another writer's output and not the user's.
    mayBeReplaced = !job.verify && isDeepStrictEqual(tree.readManifest(path), manifest);
  } catch {
    // The caller encodes it instead.
  }
  const callOptions = { schema: booleanSchema, inputLocation: file };
  if (mayBeReplaced && (await original.callChild("isDecodableImage", [], callOptions))) return true;
  await rm(file, { force: true });
  return false;
}

async function findReuseSource(context: BuildContext, sha256: string) {
  const { path, reuseSource } = context.job;
  if (reuseSource === undefined || reuseSource === path) return undefined;
  try {
    const manifest = context.tree.readManifest(reuseSource);
    return isManifest(manifest) && (await isBuiltFromContent(context, manifest, sha256))
      ? { path: reuseSource, manifest }
      : undefined;
  } catch {
    // Encoding produces the same result, and raises again any error that is not specific to the reuse source.
    return undefined;
  }
}

/** Whether `manifest` was built from content with this `sha256`, decoded as the current version would decode it. */
async function isBuiltFromContent(
  { job, original, format }: BuildContext,
  { source, build, recipe, width, height, duration }: MigratedManifest,
  sha256: string,
): Promise<boolean> {
  const currentVersion = format.renditionsVersion ?? 1;
  if (source.sha256 !== sha256 || build.format !== format.name || build.formatVersion > currentVersion)
    return false;
  // The converter may have been installed since, or a wider ladder may require it.
  if (format.optionalConverter ? recipe === job.recipe : build.formatVersion === currentVersion) return true;
  const built = { width, height, duration, box: getLadderBox(job.ladder) };
  return !(await original.callChild("isAffected", [build.formatVersion, built], { schema: booleanSchema }));
}

/** Whether a photo was edited and has the same pixels. This requires a decode, which costs far less than a ladder. */
async function hasOnlyMetadataEdits(
  { job, original, format }: BuildContext,
  { source, pixels }: Manifest,
  sha256: string,
): Promise<boolean> {
  // Content that changed without a write is data corruption, and not an edit.
  const isEdited =
    source.sha256 !== sha256 && (source.ctimeMs !== job.ctimeMs || source.etag !== job.fileVersion.etag);
  if (!isEdited || !pixels || format.renditions !== "image") return false;
  const current = await original.callChild("computePixelHash", [pixels.width], { schema: pixelsSchema });
  return current?.sha256 === pixels.sha256;
}

async function listExpectedFiles({ job: { ladder }, original }: BuildContext, base: Manifest) {
  if (base.kind === "video") return listVideoFiles(base, ladder);
  const dependsOnAnimation = !base.pixels && ladder.types.some((type) => type !== "webp");
  const isAnimated =
    dependsOnAnimation && (await original.callChild("isAnimated", [], { schema: booleanSchema }));
  return listImageRenditions(base, isAnimated ? toAnimationLadder(ladder) : ladder).map(({ file }) => file);
}

/** Returns why a rendition in the directory at `directoryPath` is invalid, or `undefined` if it is valid. */
async function findCorruption(
  { original, tree }: BuildContext,
  directoryPath: string,
  { file, sha256 }: Rendition,
  verifiesHash = false,
): Promise<string | undefined> {
  const path = join(tree.resolvePath(directoryPath), file);
  if (!lstatSync(path, { throwIfNoEntry: false })?.isFile()) return `${file} is missing`;
  if (!verifiesHash) return undefined;
  const digest = await hashFile(path, original.signal).catch((error) => {
    if (getResourceCode(error) || original.signal.aborted) throw error;
  });
  return digest?.sha256 === sha256 ? undefined : `${file} is corrupt`;
}
