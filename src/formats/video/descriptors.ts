import { GiB, MiB } from "../../common/units.ts";
import type { Format } from "../format.ts";
import { videoExtensions } from "./extensions.ts";
import { detectMediaKind } from "./kind.ts";

export const video: Format = {
  name: "video",
  version: 5,
  renditionsVersion: 4,
  label: "Video: MP4, MOV, MKV, WebM, AVI, MTS, MPEG, WMV, FLV, 3GP, Ogg, MXF, DV",
  extensions: videoExtensions,
  deadlineMs: 60_000,
  programs: ["ffmpeg"],
  sample: "clip.mp4",
  maxBytes: 4096 * GiB,
  memory: 160 * MiB,
  renditions: "video",
  matches: async (sniff) => (await detectMediaKind(sniff)) === "video",
  loadMetadataReader: () => import("./metadata.ts"),
  loadStream: () => import("../../video/hls/streamer.ts"),
  load: async () => (await import("./decoders.ts")).videoDecoder,
};
