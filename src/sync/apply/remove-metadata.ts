import type { Ladder } from "../manifest/ladder.ts";
import { hasDroppedAttribution, listDroppedFields } from "../manifest/recipe.ts";
import type { DerivedTree } from "../output/derived-tree.ts";
import { publishManifest } from "../output/publish.ts";
import { removeRenditions } from "../output/remove.ts";
import { isManifest } from "../output/rendition-directory.ts";

/** No ladder's recipe has this suffix, so the directory is still rebuilt when possible. */
const METADATA_REMOVED_SUFFIX = "-withdrawn";

/**
 * Removes metadata that is no longer in `ladder.keep` from the rendition directory at `path`, without reading the
 * original. A date or caption is removed from the manifest. A copyright or author is embedded in the renditions, so
 * they are deleted and the result is true.
 */
export async function removeDroppedMetadata(
  tree: DerivedTree,
  path: string,
  ladder: Ladder,
): Promise<boolean> {
  const previous = tree.readManifest(path);
  if (!isManifest(previous)) return false;
  if (hasDroppedAttribution(previous, ladder)) return removeRenditions(tree, path, "verified");

  const droppedFields = listDroppedFields(previous.build, ladder);
  const takenAt = droppedFields.includes("date") ? undefined : previous.takenAt;
  const caption = droppedFields.includes("caption") ? undefined : previous.caption;
  if (takenAt === previous.takenAt && caption === previous.caption) return false;
  const recipe = previous.recipe + METADATA_REMOVED_SUFFIX;
  const target = { path, previous, recipe, source: previous.source, assertUnchanged: async () => {} };
  await publishManifest(tree, target, { ...previous, recipe, takenAt, caption });
  return false;
}
