import { ignoreUnlessRetryable, throwParserError } from "../../common/decode-errors.ts";
import type { FileMetadata } from "../../common/metadata.ts";
import type { Source } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import { importPackage } from "../../engines/npm-package.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { detectMediaMime, readMetadata as inspectMedia } from "../video/metadata.ts";

const { parseBlob } = await importPackage("music-metadata", import("music-metadata"));

/** Maps music-metadata's codec descriptions to FFmpeg's codec names, which video metadata also uses. */
const CODECS = Object.entries({
  mp3: /layer 3|mp3/i,
  mp2: /layer 2/i,
  aac: /aac/i,
  alac: /alac/i,
  flac: /flac/i,
  opus: /opus/i,
  vorbis: /vorbis/i,
  pcm: /^pcm|ieee_float/i,
});
/** Some files declare no duration. Up to this size their frames are counted; above it ffprobe is faster. */
const MAX_FRAME_COUNTING_BYTES = 8 * MiB;

/** Needs FFmpeg only for a rare codec or an undeclared duration. */
export async function readMetadata(source: Source, context: DecodeContext): Promise<FileMetadata> {
  // music-metadata would download an entire remote file, whereas ffprobe reads only its start and end.
  if (source.isRemote && source.size > MAX_FRAME_COUNTING_BYTES) return inspectMedia(source, context);
  const options = { skipCovers: true, duration: source.size <= MAX_FRAME_COUNTING_BYTES };
  const { format, common } = (await parseTags(source, options)) ?? {};
  const [audioCodec] = CODECS.find(([, pattern]) => pattern.test(format?.codec ?? "")) ?? [];
  if (!audioCodec || !format?.duration || !common) return inspectMedia(source, context);
  return {
    mime: await detectMediaMime(source, false, audioCodec),
    duration: format.duration,
    title: common.title,
    // A comment with a descriptor is player-specific data.
    caption: common.description?.[0] ?? common.comment?.find(({ descriptor }) => !descriptor)?.text,
    author: common.artists?.join(", "),
    copyright: common.copyright,
    audioCodec,
  };
}

/** Returns the front cover in the audio file's tags, or else their first image. */
export async function readCover(source: Source): Promise<Buffer | undefined> {
  if (source.isRemote && source.size > MAX_FRAME_COUNTING_BYTES) return undefined;
  const images = (await parseTags(source))?.common.picture;
  const cover = images?.find(({ type }) => type === "Cover (front)") ?? images?.[0];
  return cover && Buffer.from(cover.data);
}

/** Returns `undefined` for a file that music-metadata cannot parse. */
async function parseTags(source: Source, options?: Parameters<typeof parseBlob>[1]) {
  // It reads a few bytes at a time.
  if (source.isRemote) await source.onDisk();
  // These are the members of a `Blob` that it uses.
  const slice = (start: number, end: number) => ({ arrayBuffer: () => source.read(start, end - start) });
  const blob = { size: source.size, type: "", slice } as unknown as Blob;
  return parseBlob(blob, options).catch(throwParserError).catch(ignoreUnlessRetryable);
}
