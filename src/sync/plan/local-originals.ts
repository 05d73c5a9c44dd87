import { existsSync, lstatSync, readdirSync } from "node:fs";
import type { FileVersion } from "../../common/source.ts";
import { tryOrUndefined } from "../../platform/system.ts";
import type { FileTree } from "../../storage/file-tree.ts";
import { getPathWithin } from "../../storage/paths.ts";
import { isJunk } from "../../storage/policy/junk.ts";
import type { PolicySnapshot } from "../../storage/policy/policy.ts";
import { MANIFEST_FILE } from "../manifest/mapping.ts";
import { findManifest, isManifest } from "../output/rendition-directory.ts";
import { isPhotoToolName } from "./names.ts";
import {
  createSkippedEntry,
  type Original,
  type Originals,
  type OriginalsDirectory,
  type OriginalsListing,
  toSkippedEntry,
} from "./originals.ts";

/**
 * Originals on a local disk. Uses system calls directly, which is several times as fast as the storage's checked calls.
 */
export class LocalOriginals implements Originals {
  constructor(
    private readonly storage: FileTree,
    private readonly policy: PolicySnapshot,
    private readonly yieldIfDue: () => Promise<void>,
  ) {}

  async list(parent: OriginalsDirectory): Promise<OriginalsListing> {
    const { storage, policy } = this;
    const directory = await storage.openDirectory(parent.path, policy);
    try {
      const children = await directory.listChildren();
      const hasManifest = children.some(({ name, type }) => name === MANIFEST_FILE && type === "file");
      return {
        names: children.map(({ name }) => name).sort(),
        isRenditionDirectory:
          parent.path !== "." &&
          hasManifest &&
          hasProofsheetManifest(`${storage.root}/${directory.realPath}`),
        mtimeMs: directory.mtimeMs,
        omitted: [],
        classifyEntry: (path, realPath) => this.#classifyEntry(parent, path, realPath),
      };
    } finally {
      directory.close();
    }
  }

  async statFile(path: string): Promise<FileVersion | undefined> {
    const entry = await this.storage.stat(path, this.policy);
    return entry.type === "file" ? entry : undefined;
  }

  async has(path: string): Promise<boolean> {
    return existsSync(`${this.storage.root}/${path}`);
  }

  async *walkFiles(path: string): AsyncGenerator<FileVersion> {
    await this.yieldIfDue();
    const location = `${this.storage.root}/${path}`;
    let names: string[] = [];
    try {
      const stats = lstatSync(location);
      if (stats.isFile()) yield stats;
      else if (stats.isDirectory()) names = readdirSync(location);
    } catch {
      // An original that cannot be found stays missing, and the guard checks its removal.
    }
    for (const name of names) if (!isJunk(name)) yield* this.walkFiles(`${path}/${name}`);
  }

  #classifyEntry(parent: OriginalsDirectory, path: string, realPath: string): Original | Promise<Original> {
    const stats = lstatSync(`${this.storage.root}/${realPath}`);
    if (stats.isFile()) return { file: stats, realPath };
    if (stats.isDirectory()) return { directory: { path, realPath } };
    if (stats.isSymbolicLink())
      return this.#followLink(parent, path).catch((error) => toSkippedEntry(path, error));
    return createSkippedEntry(path, "special-file");
  }

  async #followLink(parent: OriginalsDirectory, path: string): Promise<Original> {
    const { type, realPath } = await this.storage.stat(path, this.policy);
    if (realPath.split("/").some(isPhotoToolName)) return createSkippedEntry(path, "tool");
    if (type === "file") return { file: lstatSync(`${this.storage.root}/${realPath}`), realPath };
    // Only one level of symlinks is followed: directories that link to each other would otherwise recurse forever.
    if (parent.path !== parent.realPath) return createSkippedEntry(path, "nested-link");
    const isAncestor = realPath === "." || getPathWithin(realPath, parent.realPath) !== undefined;
    return isAncestor ? createSkippedEntry(path, "looping-link") : { directory: { path, realPath } };
  }
}

function hasProofsheetManifest(directory: string): boolean {
  // An unreadable manifest.json is reported later, like any other file that cannot be read.
  const manifest = tryOrUndefined(() => findManifest(directory)) ?? "none";
  return isManifest(manifest) || manifest === "newer";
}
