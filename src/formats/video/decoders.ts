import { takePrespawnedFfmpeg } from "../../engines/ffmpeg/prespawn.ts";
import type { Decoder } from "../../image/decoder.ts";
import { assertNotCopyProtected } from "../../video/checks.ts";
import { findFrame } from "../../video/find-frame.ts";
import { convertFrameToImage } from "../../video/frames.ts";
import { isAffected } from "../../video/transcode/affected.ts";
import { transcodeVideo } from "../../video/transcode/transcode.ts";
import { decodeAudio, decodeAudioWithoutProbe } from "../audio/decoder.ts";

// Not every container declares in its header whether it has video, so each decoder handles the other's files too.

export const videoDecoder: Decoder = {
  async decodeImage(source, spec, context) {
    await assertNotCopyProtected(source);
    const frame = await findFrame(source, spec, context, takePrespawnedFfmpeg);
    return frame ? convertFrameToImage(frame) : decodeAudio(source, spec, context);
  },
  transcode: transcodeVideo,
  isAffected,
};

export const audioDecoder: Decoder = {
  async decodeImage(source, spec, context) {
    await assertNotCopyProtected(source);
    const decoded = await decodeAudioWithoutProbe(source, spec, context);
    return decoded ?? videoDecoder.decodeImage(source, spec, context);
  },
};
