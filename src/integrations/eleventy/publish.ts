import { constants, existsSync } from "node:fs";
import { copyFile, mkdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { resolveRealPathIfPossible } from "../../storage/paths.ts";
import { encodeManifest } from "../../sync/manifest/manifest.ts";
import { derivedPath, MANIFEST_FILE } from "../../sync/manifest/mapping.ts";
import { readAlbums } from "../site/albums.ts";
import { type Asset, getManifestPath } from "../site/asset.ts";
import { removeFile } from "./files.ts";

/**
 * Updates `outputDirectory` to contain exactly `assets`. Eleventy never clears its output, so a removed photo would
 * remain there. As in the derived tree, only files listed in a manifest are deleted.
 */
export async function publishAssets(assets: Asset[], derived: string, outputDirectory: string) {
  // The derived tree may be in the site itself, and only `sync` removes files from it.
  if (resolveRealPathIfPossible(derived) === resolveRealPathIfPossible(outputDirectory)) return;
  await mkdir(outputDirectory, { recursive: true });
  const targetManifests = new Map(assets.map((asset) => [asset.path, asset.manifest]));
  const published = [...(await readAlbums(outputDirectory)).values()].flat();
  for (const { path, manifest } of published) {
    const retained = targetManifests.get(path)?.renditions;
    for (const { file, sha256 } of manifest.renditions) {
      const isRetained = retained?.some((other) => other.file === file && other.sha256 === sha256);
      if (!isRetained) await rm(join(outputDirectory, path, file), { force: true });
    }
    if (!retained) await removeFile(outputDirectory, derivedPath(path, MANIFEST_FILE));
  }
  const manifests = new Map(published.map(({ path, manifest }) => [path, encodeManifest(manifest)]));
  for (const { path, manifest } of assets) {
    const [target, text] = [getManifestPath(outputDirectory, path), encodeManifest(manifest)];
    // The manifest is written first, so that an interrupted build leaves no unlisted file, which a later build could
    // not remove.
    if (text !== manifests.get(path)) {
      await mkdir(join(outputDirectory, path), { recursive: true });
      await writeFile(`${target}.partial`, text);
      await rename(`${target}.partial`, target);
    }
    for (const { file } of manifest.renditions) {
      const [from, to] = [join(derived, path, file), join(outputDirectory, path, file)];
      const isUpToDate = existsSync(to) && (await stat(to)).size === (await stat(from)).size;
      // With a hard link, a tool that rewrites the site's files would modify the derived tree too.
      if (!isUpToDate) await copyFile(from, to, constants.COPYFILE_FICLONE);
    }
  }
}
