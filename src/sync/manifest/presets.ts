import { type Size, selectVideoSizes } from "../../common/geometry.ts";
import { defaultLadder, type Ladder } from "./ladder.ts";

export const presetEncoding = { crf: 23, x264Preset: "veryfast", maxFps: 60, audioBitrate: 128_000 } as const;

/** Largest first. `shortSide` is the height of landscape video; bitrates are in bits per second. */
export const videoPresets = [
  { name: "web-1080", file: "1080.mp4", shortSide: 1080, maxBitrate: 6_000_000, ...presetEncoding },
  { name: "web-720", file: "720.mp4", shortSide: 720, maxBitrate: 3_000_000, ...presetEncoding },
] as const;

export type VideoPreset = (typeof videoPresets)[number];

/** Encoded like a ladder's WebP rendition. */
export const poster = { file: "poster.webp", box: { width: 1920, height: 1920 } } as const;

/** Largest first. */
export function getPresetsByName(names: Ladder["video"]): VideoPreset[] {
  return videoPresets.filter(({ name }) => names.includes(name));
}

/** Returns the presets for a video of the oriented `size`, largest first, each with its output size. */
export function selectVideoPresets(size: Size, names = defaultLadder.video): (VideoPreset & Size)[] {
  return selectVideoSizes(getPresetsByName(names), size);
}

/** Lists the rendition files of a video of the oriented `size`, in manifest order. */
export function listVideoFiles(size: Size, ladder: Ladder): string[] {
  return [...selectVideoPresets(size, ladder.video), poster].map(({ file }) => file);
}
