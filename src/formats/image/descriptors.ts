import { GiB, MiB } from "../../common/units.ts";
import { defineExtensions, type Format } from "../format.ts";
import { isCameraRaw } from "./raw/detect.ts";
import { signatures } from "./signatures.ts";
import { isTga, TGA_EXTENSIONS } from "./tga/header.ts";

const ffmpegDefaults = { programs: ["ffmpeg"], memory: 80 * MiB } satisfies Partial<Format>;

/** AVIF precedes HEIC, whose generic brands it shares. Camera RAW precedes TIFF, since most RAW files are TIFF. */
export const imageFormats: Format[] = [
  {
    ...defineImage("avif", "AVIF", { "image/avif": "avif avifs" }),
    inBooks: true,
    load: () => import("./heif/avif.ts"),
  },
  {
    ...defineImage("heic", "HEIC and HEIF", {
      "image/heic": "heic heics",
      "image/heif": "heif heifs hif",
    }),
    version: 3,
    sample: "photo.heic",
    programs: ["ffmpeg"],
    packages: ["libheif-js"],
    load: () => import("./heif/heic.ts"),
  },
  {
    ...defineImage("jxl", "JPEG XL", { "image/jxl": "jxl" }),
    version: 2,
    packages: ["jxl-oxide-wasm"],
    inBooks: true,
    matches: ({ type }) => type === "jxl",
    load: () => import("./jxl.ts"),
  },
  {
    ...defineImage("jpeg", "JPEG", { "image/jpeg": "jpg jpeg jpe jfif jif pjpeg mpo jps insp" }),
    version: 2,
    inBooks: true,
    sample: "photo.jpg",
    load: () => import("./jpeg/decoder.ts"),
  },
  {
    ...defineImage("png", "PNG and APNG", { "image/png": "png", "image/apng": "apng" }),
    inBooks: true,
    load: () => import("./png.ts"),
  },
  {
    ...defineImage("webp", "WebP", { "image/webp": "webp" }),
    inBooks: true,
    load: () => import("./webp.ts"),
  },
  {
    ...defineImage("gif", "GIF", { "image/gif": "gif" }),
    inBooks: true,
    matches: ({ type }) => type === "gif",
    load: () => import("./gif.ts"),
  },
  {
    ...defineImage("raw", "Camera RAW (DNG, CR2, CR3, CRW, NEF, ARW, RAF, ORF, RW2, PEF)", {
      "image/x-dcraw": "raw rwl ptx srw 3fr fff iiq erf mef mos dcr kdc k25 gpr",
      "image/x-adobe-dng": "dng",
      "image/x-canon-cr2": "cr2",
      "image/x-canon-cr3": "cr3",
      "image/x-canon-crw": "crw",
      "image/x-nikon-nef": "nef nrw",
      "image/x-sony-arw": "arw sr2 srf",
      "image/x-fujifilm-raf": "raf",
      "image/x-olympus-orf": "orf ori",
      "image/x-panasonic-rw2": "rw2",
      "image/x-pentax-pef": "pef",
    }),
    version: 3,
    renditionsVersion: 3,
    programs: ["dcraw_emu"],
    optionalConverter: "dcraw_emu",
    sample: "photo.dng",
    matches: isCameraRaw,
    load: () => import("./raw/decoder.ts"),
  },
  {
    ...defineImage("tiff", "TIFF", { "image/tiff": "tif tiff btf" }),
    inBooks: true,
    version: 3,
    renditionsVersion: 3,
    paged: true,
    sample: "picture.tif",
    maxBytes: 8 * GiB,
    load: () => import("./tiff.ts"),
  },
  {
    ...defineImage("bmp", "BMP", { "image/bmp": "bmp dib" }),
    load: () => import("./bitmap/bmp.ts"),
  },
  {
    ...defineImage("ico", "Windows icons and cursors", { "image/x-icon": "ico cur" }),
    maxBytes: 64 * MiB,
    load: () => import("./bitmap/ico.ts"),
  },
  {
    ...defineImage("psd", "Photoshop (PSD, PSB)", { "image/vnd.adobe.photoshop": "psd psb" }),
    maxBytes: 64 * GiB,
    load: () => import("./psd/decoder.ts"),
  },
  {
    ...defineImage("jp2", "JPEG 2000", {
      "image/jp2": "jp2",
      "image/jpx": "jpf jpx",
      "image/j2c": "j2k j2c jpc",
    }),
    ...ffmpegDefaults,
    inBooks: true,
    matches: ({ head }) => signatures.jp2(head) || signatures.j2k(head),
    load: () => import("./jpeg2000/decoder.ts"),
  },
  {
    ...defineImage("exr", "OpenEXR", { "image/x-exr": "exr" }),
    ...ffmpegDefaults,
    load: () => import("./exr/decoder.ts"),
  },
  {
    ...defineImage("tga", "TGA", { "image/x-tga": TGA_EXTENSIONS }),
    ...ffmpegDefaults,
    matches: isTga,
    load: () => import("./tga/decoder.ts"),
  },
];

/** The extensions of the image formats used in comics and books. */
export const bookImageExtensions = imageFormats.flatMap(({ inBooks, extensions }) =>
  inBooks ? Object.keys(extensions) : [],
);

/** Builds the default descriptor of an image format, detected by `signatures[name]`. TGA has no signature. */
function defineImage(name: keyof typeof signatures | "tga", label: string, types: Record<string, string>) {
  return {
    name,
    label,
    extensions: defineExtensions("image", types),
    version: 1,
    matches: ({ head }) => name !== "tga" && signatures[name](head),
    maxBytes: GiB,
    deadlineMs: 120_000,
    memory: 32 * MiB,
    renditions: "image",
    sample: `picture.${name}`,
    loadMetadataReader: async () =>
      (await import("./metadata/metadata-readers.ts")).createImageMetadataReader(name),
  } satisfies Partial<Format>;
}
