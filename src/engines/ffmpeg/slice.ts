import { clampLength, type Source } from "../../common/source.ts";

/** A byte range of a source, which FFmpeg and ffprobe open as a complete file. Other engines would see all of `file`. */
export interface SourceSlice extends Source {
  byteRange?: { start: number; end: number };
}

/** `end` is exclusive. */
export function sliceSource(source: Source, start: number, end: number): SourceSlice {
  const size = end - start;
  return {
    path: source.path,
    changeToken: `${source.changeToken}:${start}-${end}`,
    mtimeMs: source.mtimeMs,
    file: source.file,
    isRemote: source.isRemote,
    size,
    byteRange: { start, end },
    read: (position, length) => source.read(start + position, clampLength(size, position, length)),
    readSync: (position, length) => source.readSync(start + position, clampLength(size, position, length)),
    onDisk: () => source.onDisk(),
    isUnchanged: () => source.isUnchanged(),
    close() {},
  };
}
