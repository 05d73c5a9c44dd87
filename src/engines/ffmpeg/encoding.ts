// This module has no imports, so that the benchmark can load it to run its baseline with the same encoder settings.

/** A preset's encoder settings. Bitrates are in bits per second. */
export interface VideoEncoding {
  crf: number;
  /** An x264 preset name. */
  x264Preset: string;
  maxBitrate: number;
  maxFps: number;
  audioBitrate: number;
}

/** Returns the arguments for H.264 that every browser plays. `duration` is in seconds. */
export function buildVideoEncoderArguments(
  { crf, x264Preset, maxBitrate }: VideoEncoding,
  duration = Infinity,
  // The rate-control buffer starts full and adds to `maxBitrate`, so a short clip needs a small buffer.
  bufferSeconds = Math.min(2, Math.max(0.25, duration / 12)),
): string[] {
  return [
    ...["-c:v", "libx264", "-preset", x264Preset, "-crf", `${crf}`, "-pix_fmt", "yuv420p"],
    ...["-maxrate", `${maxBitrate}`, "-bufsize", `${Math.round(maxBitrate * bufferSeconds)}`],
  ];
}

export function buildAudioEncoderArguments({ audioBitrate }: Pick<VideoEncoding, "audioBitrate">): string[] {
  return ["-c:a", "aac", "-b:a", `${audioBitrate}`];
}

/** Writes a fast-start MP4 without the source's metadata. */
export const mp4Arguments = "-map_metadata -1 -map_chapters -1 -movflags +faststart -f mp4".split(" ");
