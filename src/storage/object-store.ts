import type { FileVersion } from "../common/source.ts";

/** A file's metadata in an object store. */
export interface StoredFile extends Pick<FileVersion, "size">, Partial<Pick<FileVersion, "mtimeMs">> {
  /** Any text that changes whenever the content does, such as a hash or a version number. */
  etag: string;
}

/** One page of a directory listing. */
export interface StoredPage {
  files: (StoredFile & { name: string })[];
  folders?: string[];
  /** The cursor of the next page, unless this is the last. */
  next?: string;
}

/**
 * A remote file tree. Paths use `/` as the separator, and never contain `.`, `..` or an empty name. The root is "". A
 * call that throws is retried, and then treated as an outage.
 */
export interface Storage {
  /** Identifies this tree in cache keys. */
  readonly name: string;
  /** Returns `undefined` if there is no file at `path`. */
  stat(path: string): Promise<StoredFile | undefined>;
  /** Returns an empty page if `directory` does not exist. */
  list(directory: string, cursor?: string): Promise<StoredPage>;
  /**
   * Returns the bytes from `start` up to `end` (exclusive), or `undefined` if the file is gone or its ETag differs from
   * `etag`.
   */
  read(path: string, range: { start: number; end: number; etag: string }): Promise<Uint8Array | undefined>;
}

/** A `Storage` with S3's additional capabilities. */
export interface ExtendedStorage extends Storage {
  /** `hasDirectoryMarker` means that the directory exists even if it is empty. */
  list(directory: string, cursor?: string): Promise<StoredPage & { hasDirectoryMarker?: boolean }>;
  /**
   * Returns every key under the root as a file's `name`, if one request can list them all. A directory marker ends in
   * `/`.
   */
  listAll?(): Promise<StoredPage["files"] | undefined>;
}
