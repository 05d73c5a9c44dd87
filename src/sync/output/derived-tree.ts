import { constants, existsSync, lstatSync, rmdirSync } from "node:fs";
import { copyFile, link } from "node:fs/promises";
import { dirname, join } from "node:path";
import { isRenditionFile, listPathPrefixes } from "../manifest/mapping.ts";
import { createPathConflictError } from "./errors.ts";
import { findManifest, listEntries, type ManifestState } from "./rendition-directory.ts";
import { LADDER_STATE_FILE } from "./state-files.ts";

/** Resolves and checks paths in the derived tree. They are relative to `root`. */
export class DerivedTree {
  constructor(
    readonly root: string,
    /** The file in which this machine records the tree's mount point. */
    readonly recordPath?: string,
  ) {}

  resolvePath(path: string): string {
    return `${this.root}/${path}`;
  }

  /** Throws if `path` or an ancestor is a file or symlink. */
  readManifest(path: string): ManifestState {
    this.assertOnlyDirectories(path);
    return findManifest(this.resolvePath(path));
  }

  /** Whether a directory looks like a rendition directory, but has a corrupt manifest that cannot verify it. */
  lacksValidManifest(path: string, existing: ManifestState): boolean {
    if (existing !== "corrupt") return false;
    // With the default ladder, every rendition directory contains one of two names that user directories rarely do.
    const isDistinctiveName = existsSync(this.resolvePath(LADDER_STATE_FILE))
      ? isRenditionFile
      : (name: string) => name === "full.webp" || name === "poster.webp";
    return listEntries(this.resolvePath(path)).some(
      (entry) => entry.isFile() && isDistinctiveName(entry.name),
    );
  }

  /** Hard-links `files` from `path` into `stagingDirectory`, or copies them if the file system has no hard links. */
  async linkFiles(path: string, files: string[], stagingDirectory: string): Promise<void> {
    for (const file of files) {
      const [source, target] = [join(this.resolvePath(path), file), join(stagingDirectory, file)];
      if (!lstatSync(source).isFile()) throw createPathConflictError(file);
      await link(source, target).catch(() => copyFile(source, target, constants.COPYFILE_FICLONE));
    }
  }

  /** A symlink could point anywhere, even to the originals. */
  assertOnlyDirectories(path: string): void {
    for (const directory of listPathPrefixes(path)) {
      const stats = lstatSync(this.resolvePath(directory), { throwIfNoEntry: false });
      if (!stats) return;
      if (!stats.isDirectory()) throw createPathConflictError(directory);
    }
  }

  removeEmptyParents(path: string): void {
    try {
      for (let directory = dirname(path); directory !== "."; directory = dirname(directory))
        rmdirSync(this.resolvePath(directory));
    } catch {
      // The directory is not empty, or is a mount point.
    }
  }
}
