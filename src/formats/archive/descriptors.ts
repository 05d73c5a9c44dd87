import { defineExtensions, documentDefaults, type Format } from "../format.ts";
import { detectArchiveKind } from "./kinds.ts";
import { detectArtwork } from "./names.ts";

/** Descriptor fields shared by the ZIP-based formats. */
export const zipDefaults = {
  ...documentDefaults,
  version: 3,
  // Only the directory and one member are read.
  maxBytes: Number.POSITIVE_INFINITY,
  themed: true,
};

export const zip: Format = {
  ...zipDefaults,
  name: "zip",
  label: "Other ZIP archives",
  extensions: defineExtensions("archive", { "application/zip": "zip" }),
  matches: ({ type }) => type === "zip",
  laidOut: true,
  sample: "archive.zip",
  load: () => import("./listing.ts"),
};

/** The server process cannot list these archives, so the decoder detects whether one is a comic. */
export const archive: Format = {
  ...zipDefaults,
  name: "archive",
  label: "tar, 7z and RAR archives, and CBR, CB7 and CBT comics",
  extensions: defineExtensions("archive", {
    "application/x-tar": "tar cbt",
    "application/gzip": "gz tgz",
    "application/x-bzip2": "bz2 tbz tbz2",
    "application/x-xz": "xz txz",
    "application/zstd": "zst tzst",
    "application/x-7z-compressed": "7z cb7",
    "application/vnd.rar": "rar cbr",
  }),
  matches: ({ head, type }) => type === "tar" || detectArchiveKind(head) !== undefined,
  programs: ["bsdtar"],
  paged: true,
  sample: "archive.7z",
  load: () => import("../book/comic.ts"),
};

export const artwork: Format = {
  ...zipDefaults,
  name: "artwork",
  label: "Krita, OpenRaster and 3MF",
  extensions: defineExtensions("document", {
    "application/x-krita": "kra krz",
    "image/openraster": "ora",
    "model/3mf": "3mf",
  }),
  version: 2,
  matches: async (sniff) => detectArtwork(await sniff.zipNames()) !== undefined,
  themed: false,
  sample: "sketch.ora",
  load: () => import("./artwork.ts"),
};
