// Separate from the descriptors, which import the metadata reader that needs these types.
import { defineExtensions } from "../format.ts";

export const videoExtensions = defineExtensions("video", {
  "video/mp4": "mp4 m4v f4v lrv insv",
  "video/quicktime": "mov qt",
  "video/matroska": "mkv mk3d",
  "video/webm": "webm",
  "video/vnd.avi": "avi divx",
  "video/mp2t": "m2ts m2t mts ts tod",
  "video/mpeg": "mpg mpeg mpe m1v m2v vob",
  "video/x-ms-asf": "wmv asf",
  "video/x-ms-wtv": "wtv",
  "video/x-flv": "flv",
  "video/3gpp": "3gp 3gpp",
  "video/3gpp2": "3g2",
  "video/ogg": "ogv ogm",
  "application/mxf": "mxf",
  "video/dv": "dv dif",
  "application/vnd.rn-realmedia-vbr": "rmvb",
  "video/x-ivf": "ivf",
  "video/h264": "h264",
  "video/h265": "h265 hevc",
});

export const audioExtensions = defineExtensions("audio", {
  "audio/mpeg": "mp3",
  "audio/mp4": "m4a m4b",
  "audio/aac": "aac",
  "audio/wav": "wav",
  "audio/flac": "flac",
  "audio/ogg": "ogg oga opus",
  "audio/aiff": "aif aiff",
  "audio/x-ms-wma": "wma",
  "audio/x-caf": "caf",
  "audio/amr": "amr",
});
