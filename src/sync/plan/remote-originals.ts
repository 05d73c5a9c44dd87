import { posix } from "node:path";
import type { FileVersion } from "../../common/source.ts";
import { withSlashes } from "../../platform/path-names.ts";
import type { DirectoryContents } from "../../storage/backends/remote/metadata-cache.ts";
import type { RemoteStorage } from "../../storage/backends/remote/storage.ts";
import type { StoredFile } from "../../storage/object-store.ts";
import { joinChildPath } from "../../storage/paths.ts";
import { isJunk } from "../../storage/policy/junk.ts";
import type { PolicySnapshot } from "../../storage/policy/policy.ts";
import { decodeManifest } from "../manifest/manifest.ts";
import { isRenditionFile, MANIFEST_FILE } from "../manifest/mapping.ts";
import { MAX_MANIFEST_BYTES } from "../output/rendition-directory.ts";
import { createFailedResult, createSkippedResult, type FileResult } from "../report.ts";
import { isMediaName } from "./names.ts";
import {
  getExclusionCause,
  type OriginalFile,
  type Originals,
  type OriginalsDirectory,
  type OriginalsListing,
} from "./originals.ts";

const INVALID_KEY_MESSAGE =
  'No file can have this key: it has a segment that is ".", ".." or empty. Rename it.';
const BACKSLASH_MESSAGE =
  "The derived directory's file system treats a backslash as a separator. Rename the key.";
const DIRECTORY_OMITTED_MESSAGE =
  "A photo or video has the same name as this directory, and takes precedence. Rename one of them.";
const FILE_OMITTED_REASON = "an object with the same name as a directory";

/** Originals in an object store. A directory's listing contains all that the plan needs about its files. */
export class RemoteOriginals implements Originals {
  constructor(
    private readonly storage: RemoteStorage,
    readonly policy: PolicySnapshot,
    private readonly yieldIfDue: () => Promise<void>,
  ) {}

  async list({ path: directory }: OriginalsDirectory): Promise<OriginalsListing> {
    const { policy } = this;
    // The listing is fetched first, since it shows whether a policy file exists.
    const contents = await this.storage.metadataCache.getContents(directory);
    await policy.load(directory);
    const names: string[] = [];
    const omitted = [...contents.invalidNames].map((name) =>
      createRefusedResult(`${joinChildPath(directory, name)}/`, INVALID_KEY_MESSAGE),
    );
    for (const name of new Set([...contents.files.keys(), ...contents.directories])) {
      const path = joinChildPath(directory, name);
      await policy.loadForPath(path);
      if (withSlashes(name) === name) names.push(name);
      else omitted.push(createRefusedResult(path, BACKSLASH_MESSAGE));
      const isFileAndDirectory = contents.directories.has(name) && contents.files.get(name)?.size;
      if (isFileAndDirectory && !getExclusionCause(policy, path, name))
        omitted.push(
          findFile(contents, name)
            ? createRefusedResult(`${path}/`, DIRECTORY_OMITTED_MESSAGE)
            : createSkippedResult(path, FILE_OMITTED_REASON),
        );
    }
    return {
      names: names.sort(),
      isRenditionDirectory: directory !== "." && (await this.#isRenditionDirectory(directory, contents)),
      // A directory in an object store has no mtime, and is never an unmounted mount point.
      mtimeMs: Number.MAX_SAFE_INTEGER,
      omitted,
      classifyEntry(path, realPath) {
        const file = findFile(contents, posix.basename(path));
        return file ? { file, realPath } : { directory: { path, realPath } };
      },
    };
  }

  /** Stats the object directly, so that an incomplete listing causes no removal. */
  async statFile(path: string): Promise<FileVersion | undefined> {
    const { metadataCache } = this.storage;
    await this.policy.loadForPath(path);
    this.policy.assertAllowed(path);
    const file = await metadataCache.fetchFile(path);
    return file && (file.size > 0 || !(await metadataCache.isDirectory(path)))
      ? toOriginalFile(file)
      : undefined;
  }

  async has(path: string): Promise<boolean> {
    const { metadataCache } = this.storage;
    return (await metadataCache.isDirectory(path)) || (await metadataCache.getFile(path)) !== undefined;
  }

  async *walkFiles(path: string): AsyncGenerator<FileVersion> {
    const file = await this.storage.metadataCache.getFile(path);
    if (file) yield toOriginalFile(file);
    if (await this.storage.metadataCache.isDirectory(path)) yield* this.#walkDirectory(path);
  }

  async *#walkDirectory(directory: string): AsyncGenerator<FileVersion> {
    await this.yieldIfDue();
    const { files, directories } = await this.storage.metadataCache.getContents(directory);
    for (const [name, file] of files) if (!isJunk(name)) yield toOriginalFile(file);
    for (const name of directories) if (!isJunk(name)) yield* this.#walkDirectory(`${directory}/${name}`);
  }

  /** A manifest.json is read only if it has a rendition beside it, since many other programs use the name. */
  async #isRenditionDirectory(directory: string, { files }: DirectoryContents): Promise<boolean> {
    const path = `${directory}/${MANIFEST_FILE}`;
    const size = files.get(MANIFEST_FILE)?.size ?? Infinity;
    if (size >= MAX_MANIFEST_BYTES || ![...files.keys()].some(isRenditionFile) || this.policy.isDenied(path))
      return false;
    const source = await this.storage.openFile(path, this.policy);
    const manifest = decodeManifest(String(await source.read(0, size)));
    return typeof manifest !== "string" || manifest === "newer";
  }
}

/**
 * A name maps to one path in the derived tree. If a file and a directory share it, the file is used only if it has a
 * media extension.
 */
function findFile({ files, directories }: DirectoryContents, name: string): OriginalFile | undefined {
  const file = files.get(name);
  return file && (!directories.has(name) || (file.size > 0 && isMediaName(name)))
    ? toOriginalFile(file)
    : undefined;
}

function toOriginalFile({ size, etag, mtimeMs = 0 }: StoredFile): OriginalFile {
  return { size, etag, mtimeMs, ctimeMs: mtimeMs };
}

function createRefusedResult(path: string, message: string): FileResult {
  return createFailedResult(path, { code: "refused", message });
}
