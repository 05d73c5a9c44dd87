import type { Source } from "../../../common/source.ts";
import { MiB } from "../../../common/units.ts";
import type { EngineContext } from "../../../engines/context.ts";
import { decodeInFfmpeg, TILE_CONCURRENCY } from "../../../engines/hevc/ffmpeg.ts";
import { createCorruptStreamError, parseCodedTile } from "../../../engines/hevc/nal-units.ts";
import { computePlanes, getFrameBytes, getSampleBytes, type TileSink } from "../../../engines/hevc/planes.ts";
import { decodeInWasm } from "../../../engines/hevc/wasm.ts";
import { findProgram } from "../../../engines/programs.ts";
import { IDENTITY_MATRIX } from "../../../image/color/ycbcr.ts";
import { readItem } from "./items.ts";
import { countCodedPixels, getHevcConfiguration, type TiledImage } from "./tiled-image.ts";

/** Below this pixel count, libde265 finishes before FFmpeg has started. */
const MIN_FFMPEG_PIXELS = 1_000_000;
const WASM_BYTES = 24 * MiB;
const FFMPEG_BYTES = 56 * MiB;
/** For each tile being decoded: the frame, plus the filters' copy and block tables. */
const COPIES_IN_DECODER = 2;
const COPIES_IN_TRANSIT = 4;

/**
 * Passes each tile to `sink` in order. HEVC decoding is bit-exact, so both decoders produce the same samples. If FFmpeg
 * fails, libde265 decodes all tiles again and determines whether the file is corrupt.
 */
export async function decodeTiles(image: TiledImage, source: Source, sink: TileSink, context: EngineContext) {
  const { tiles, coding } = image;
  const { frame } = sink;
  async function* readCodedTiles() {
    for (const tile of tiles) yield parseCodedTile(getHevcConfiguration(tile), await readItem(tile, source));
  }

  if (shouldUseFfmpeg(image, context)) {
    const corners = new Set<string>();
    let mayBeCorrupt = false;
    const onTile = (index: number) => {
      const corner = getCornerFingerprint(image, frame);
      mayBeCorrupt ||= endsInZeros(image, frame, index) || (corner !== undefined && corners.has(corner));
      if (corner) corners.add(corner);
      sink.onTile(index);
    };
    const isDecoded = await decodeInFfmpeg(readCodedTiles(), tiles.length, { frame, onTile }, context);
    if (isDecoded && !mayBeCorrupt) return;
  }
  const onTile = (index: number) => {
    if (endsInZeros(image, frame, index)) throw createCorruptStreamError("A tile ends early.");
    sink.onTile(index);
  };
  await decodeInWasm(readCodedTiles(), coding, { frame, onTile });
}

export function shouldUseFfmpeg(image: TiledImage, { settings }: EngineContext): boolean {
  return countCodedPixels(image) >= MIN_FFMPEG_PIXELS && findProgram("ffmpeg", settings) !== undefined;
}

export function estimateTileDecodingMemory(image: TiledImage, context: EngineContext): number {
  const [base, threads] = shouldUseFfmpeg(image, context)
    ? [FFMPEG_BYTES, TILE_CONCURRENCY]
    : [WASM_BYTES, 1];
  const copies = COPIES_IN_DECODER * Math.min(threads, image.tiles.length) + COPIES_IN_TRANSIT;
  return base + copies * getFrameBytes(image.coding);
}

const CORNER_SIZE = 16;

// Corruption can end a tile early, and neither decoder reports it. The rest of the tile then keeps the decoder's
// previous memory: zeros or, in FFmpeg, an earlier tile. Blocks are coded in row-major order, so checking the last
// pixel is enough. It must be the last visible pixel, since some phones pad with zeros.

/** Zero in luma and in both chroma planes is not a valid color. */
function endsInZeros(image: TiledImage, frame: Buffer, index: number): boolean {
  const { coding, cicp, view, tile, columns } = image;
  const width = Math.min(tile.width, view.left + view.width - (index % columns) * tile.width);
  const height = Math.min(tile.height, view.top + view.height - Math.floor(index / columns) * tile.height);
  if (!coding.chroma || cicp.matrix === IDENTITY_MATRIX || width < 1 || height < 1) return false;
  const bytes = getSampleBytes(coding);
  return computePlanes(coding).every((plane) => {
    const x = Math.floor(((width - 1) * plane.width) / coding.width);
    const y = Math.floor(((height - 1) * plane.height) / coding.height);
    return frame.readUIntLE(plane.start + y * plane.stride + x * bytes, bytes) === 0;
  });
}

/**
 * Returns the last luma samples of a tile, or `undefined` if they are so uniform that two valid tiles may share them.
 */
function getCornerFingerprint({ coding }: TiledImage, frame: Buffer): string | undefined {
  const { width, height } = coding;
  const stride = width * getSampleBytes(coding);
  const lines = Array.from({ length: Math.min(CORNER_SIZE, height) }, (_, line) => {
    const end = (height - line) * stride;
    return frame.toString("latin1", end - CORNER_SIZE, end);
  });
  return new Set(lines).size > CORNER_SIZE / 2 ? lines.join("") : undefined;
}
