import { basename } from "node:path";
import { MANIFEST_FILE } from "../manifest/mapping.ts";
import type { DerivedTree } from "../output/derived-tree.ts";
import { createStagingDirectory, discardStagingDirectory } from "../output/partials.ts";
import { isManifest, listRenditionFiles } from "../output/rendition-directory.ts";

/** Copies of the reuse sources that a run replaces, as when two originals have swapped names. */
export class StagedCopies {
  readonly #copyPaths = new Map<string, string>();

  constructor(private readonly tree: DerivedTree) {}

  async create(path: string): Promise<void> {
    try {
      const existing = this.tree.readManifest(path);
      if (this.#copyPaths.has(path) || !isManifest(existing)) return;
      const copy = createStagingDirectory(this.tree, "copy");
      this.#copyPaths.set(path, basename(copy));
      await this.tree.linkFiles(path, [...listRenditionFiles(existing), MANIFEST_FILE], copy);
    } catch {
      // The original that would have reused it is encoded instead.
    }
  }

  getPath(path: string): string {
    return this.#copyPaths.get(path) ?? path;
  }

  removeAll(): void {
    for (const copy of this.#copyPaths.values()) discardStagingDirectory(this.tree.resolvePath(copy));
  }
}
