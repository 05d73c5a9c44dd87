import { parseBrands } from "../../parsers/boxes.ts";

const DIB_HEADER_SIZES = [12, 16, 40, 52, 56, 64, 108, 124];

/**
 * Signature checks by format. file-type is not enough: it fails on a PNG with long metadata, detects any TIFF from a
 * Sony camera as RAW, and detects any file that starts with two or four common bytes as BMP or ICO.
 */
export const signatures = {
  jpeg: (head: Buffer) => hasText(head, "\xff\xd8\xff"),
  png: (head: Buffer) => hasText(head, "\x89PNG\r\n\x1a\n"),
  gif: (head: Buffer) => hasText(head, "GIF87a") || hasText(head, "GIF89a"),
  webp: (head: Buffer) => hasText(head, "RIFF") && hasText(head, "WEBP", 8),
  tiff: (head: Buffer) => ["II*\0", "MM\0*", "II+\0", "MM\0+"].some((start) => hasText(head, start)),
  bmp: (head: Buffer) =>
    hasText(head, "BM") && head.length >= 18 && DIB_HEADER_SIZES.includes(head.readUInt32LE(14)),
  ico: (head: Buffer) =>
    (hasText(head, "\0\0\x01\0") || hasText(head, "\0\0\x02\0")) && hasIconDirectory(head),
  avif: (head: Buffer) => hasBrand(head, ["avif", "avis"]),
  heic: (head: Buffer) =>
    hasBrand(head, ["heic", "heix", "heim", "heis", "mif1", "mif2", "msf1", "hevc", "hevx"]),
  jxl: (head: Buffer) => hasText(head, "\xff\n") || hasText(head, "\0\0\0\x0cJXL \r\n\x87\n"),
  jp2: (head: Buffer) => hasText(head, "\0\0\0\x0cjP  \r\n\x87\n") && !hasText(head, "ftypmj", 16),
  j2k: (head: Buffer) => hasText(head, "\xff\x4f\xff\x51"),
  exr: (head: Buffer) => hasText(head, "v/1\x01\x02"),
  psd: (head: Buffer) => hasText(head, "8BPS\0"),
  cr3: (head: Buffer) => hasText(head, "ftypcrx ", 4) && hasText(head, "CanonCR3", head.indexOf("CNCV") + 4),
  crw: (head: Buffer) => hasText(head, "II") && hasText(head, "HEAPCCDR", 6),
  raf: (head: Buffer) => hasText(head, "FUJIFILMCCD-RAW"),
  /** Olympus and Panasonic change TIFF's magic number, and Canon adds two letters. */
  raw: (head: Buffer) =>
    ["IIRO", "IIRS", "MMOR", "IIU\0"].some((start) => hasText(head, start)) ||
    (hasText(head, "II*\0") && hasText(head, "CR\x02", 8)),
};

function hasText(head: Buffer, text: string, offset = 0): boolean {
  return head.toString("latin1", offset, offset + text.length) === text;
}

/** An MP4 whose first box is 256 bytes long starts like an icon. */
function hasIconDirectory(head: Buffer): boolean {
  const count = head.length >= 22 ? head.readUInt16LE(4) : 0;
  return count > 0 && count < 256 && head.readUInt32LE(18) >= 6 + 16 * count;
}

/** Checks all the brands of an ISO media file, since the major brand is often too generic. */
function hasBrand(head: Buffer, brands: string[]): boolean {
  return parseBrands(head).some((brand) => brands.includes(brand));
}
