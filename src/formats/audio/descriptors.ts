import { GiB, MiB } from "../../common/units.ts";
import type { Format } from "../format.ts";
import { audioExtensions } from "../video/extensions.ts";
import { detectMediaKind } from "../video/kind.ts";

export const audio: Format = {
  name: "audio",
  label: "Audio: MP3, AAC, M4A, FLAC, WAV, AIFF, Ogg, Opus, WMA, CAF, AMR",
  extensions: audioExtensions,
  version: 3,
  deadlineMs: 60_000,
  programs: ["ffmpeg"],
  sample: "sound.mp3",
  maxBytes: 256 * GiB,
  memory: 64 * MiB,
  themed: true,
  matches: async (sniff) => (await detectMediaKind(sniff)) === "audio",
  loadMetadataReader: () => import("./metadata.ts"),
  loadStream: () => import("../../video/hls/streamer.ts"),
  load: async () => (await import("../video/decoders.ts")).audioDecoder,
};
