// The file model. An `Entry` is a `FileVersion` at a checked path. Opening an entry returns a `FileHandle` or a
// `DirectoryHandle`. A `Source` is the part of a `FileHandle` that decoders receive.

/** Identifies one version of a file, on any machine that mounts it. */
export interface FileVersion {
  size: number;
  mtimeMs: number;
  /** Set only for a remote file. It takes precedence over `mtimeMs`. */
  etag?: string;
}

/** A file or directory that is inside the root and allowed. */
export interface Entry extends FileVersion {
  /** The requested path, normalized: relative to the root, with `/` as the separator. */
  path: string;
  /** The path after following links, relative to the root. */
  realPath: string;
  type: "file" | "folder";
  /** When its content or attributes last changed. Unlike `mtimeMs`, no program can set it back. */
  ctimeMs: number;
  /** Differs for any other file, and after any change. It is the key for state that is cached between jobs. */
  changeToken: string;
}

/** The descriptor and paths of a `Source` that is on this machine's disk. */
export interface DiskFile {
  /** For passing the file to a converter. */
  fd: number;
  /** The absolute path at which it was opened. */
  location: string;
  /** For passing the file to an in-process engine that requires a path. */
  fdPath: string;
}

/** A regular file that the policy allows, open for reading. Decoders read ranges of it with `read`. */
export interface Source extends FileVersion, Pick<Entry, "path" | "changeToken"> {
  /** An upload is deleted after its job, and no copy of it may remain on disk. */
  isUpload?: boolean;
  /** Each read of a remote file may cost a request. */
  isRemote?: boolean;
  /** Set if an engine can open the complete file by path. A sandbox allows that only for a copy. */
  file?: DiskFile;
  /**
   * Returns the complete file on disk. Unless `file` is set, it is copied first, so use it only for engines that
   * require a path.
   */
  onDisk(): Promise<DiskFile>;
  /** Shorter than `length` only at the end of the file. */
  read(position: number, length: number): Promise<Buffer>;
  /** Like `read`, for an engine with synchronous I/O. It blocks the child. */
  readSync(position: number, length: number): Buffer;
  /** Whether the file still has the version that it was opened with. */
  isUnchanged(): Promise<boolean>;
  close(): void;
}

/** A file that passed the policy check, which can be read until it is closed. */
export interface FileHandle extends Entry, Source {}

/** A directory that passed the policy check, which can be listed and watched until it is closed. */
export interface DirectoryHandle extends Entry {
  /** Returns all entries, or at most `limit`, in no particular order. */
  listChildren(limit?: number): Promise<DirectoryChild[]>;
  /** Reports the name of each child that changes, or no name if changes may have been missed. */
  watch(onChange: (name?: string) => void): void;
  close(): void;
}

/** A directory entry. The policy has not been applied: call `FileTree.find` before listing or reading it. */
export interface DirectoryChild {
  name: string;
  type: Entry["type"] | "link" | "other";
}

/** Returns how many of the `length` bytes from `position` are inside a file of `size` bytes. */
export function clampLength(size: number, position: number, length: number): number {
  return Math.max(0, Math.min(length, size - position));
}

export function isSameVersion(a: FileVersion, b: FileVersion): boolean {
  return a.size === b.size && (a.etag && b.etag ? a.etag === b.etag : a.mtimeMs === b.mtimeMs);
}

export function getFileVersion({ size, mtimeMs, etag }: FileVersion): FileVersion {
  return etag === undefined ? { size, mtimeMs } : { size, mtimeMs, etag };
}

/** Stubs for the methods that only engines call, for a source in the parent process. */
export const parentSourceStubs: Pick<Source, "onDisk" | "readSync"> = {
  onDisk: throwChildOnlyError,
  readSync: throwChildOnlyError,
};

function throwChildOnlyError(): never {
  throw new Error("Engines read a file only in a child.");
}
