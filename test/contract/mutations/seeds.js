// The seed files for mutation: every small sample, fixture and case, plus generated files that reach the remaining
// parsers.
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import sharp from "sharp";
import {
  createAbw,
  createEmf,
  createOpenOfficeDocument,
  createPict,
  createSlk,
  createVdx,
  createVisioRectangle,
  createVsdx,
  createWmf,
} from "../../documents/make-imports.js";
import {
  createDocx,
  createOdf,
  createPptx,
  createShadedParagraph,
  createWordField,
  createXlsx,
} from "../../documents/make-office.js";
import {
  ALPHA_PROPERTY,
  createClapBox,
  createGridItem,
  createHeif,
  createImirBox,
  createIrotBox,
  encodeItem,
  withProperties,
} from "../../heif/make-heif.js";
import { concatBytes as concat, packLittleEndian, withSegment } from "../../images/make/bytes.js";
import { createApng } from "../../images/make/png.js";
import { createPsd } from "../../images/make/psd.js";
import { rawBuilders } from "../../images/make/raw.js";
import { createTiff } from "../../images/make/tiff.js";
import {
  createInputArguments,
  createQuadrantInput,
  createToneInput,
  encodeMedia,
  H264,
} from "../../media/clips.js";
import { createRar4, createRar5, createTar } from "../../packages/make-archives.js";
import { repoRoot } from "../../support/files.js";
import { BLUE, createQuadrantImage, RED } from "../../support/images.js";

const MAX_SEED_BYTES = 64 * 1024;

/** The seeds, as `[name, bytes]` pairs. */
export const seeds = [
  ...readFilesRecursively("samples"),
  ...["test/fixtures", "test/cases"]
    .flatMap(readFilesRecursively)
    .filter(([, bytes]) => bytes.length <= MAX_SEED_BYTES),
  ...Object.entries({
    ...(await createImageSeeds()),
    ...(await createMediaSeeds()),
    ...createDocumentSeeds(),
    ...(await createArchiveSeeds()),
  }).map(([name, content]) => [name, Buffer.from(content)]),
];

function readFilesRecursively(directory) {
  return readdirSync(join(repoRoot, directory), { recursive: true })
    .sort()
    .map((name) => `${directory}/${name}`)
    .filter(
      (path) =>
        !/^test\/fixtures\/sync\/|expected\.json$/.test(path) && statSync(join(repoRoot, path)).isFile(),
    )
    .map((path) => [path, readFileSync(join(repoRoot, path))]);
}

async function createImageSeeds() {
  const createSmallImage = () => createQuadrantImage(48, 32);
  const jpeg = await createSmallImage().jpeg().toBuffer();
  const tile = await encodeItem(createQuadrantImage(64, 64));
  const crop = createClapBox({ left: 2, top: 2, width: 40, height: 40 }, { width: 64, height: 64 });
  const frame = { image: createQuadrantImage(16, 16), delay: 100 };
  const createImageWithMetadata = () =>
    createSmallImage()
      .withExif({ IFD0: { Artist: "A" } })
      .withIccProfile("p3");
  const parts = { large: jpeg, small: jpeg, decoy: jpeg, orientation: 6 };
  return {
    ...Object.fromEntries(
      Object.entries(rawBuilders).map(([vendor, write]) => [`a.${vendor}`, write(parts)]),
    ),
    "turned.heic": createHeif(withProperties(tile, crop, createIrotBox(1), createImirBox(0)), {
      thmb: [tile],
    }),
    "grid.heic": createHeif(createGridItem([tile, tile], 2, 128, 64)),
    "clear.heic": createHeif(tile, {
      auxl: [
        withProperties(await encodeItem(createQuadrantImage(64, 64), { format: "gray" }), ALPHA_PROPERTY),
      ],
    }),
    "preview.psd": createPsd([Buffer.alloc(4)], {
      width: 2,
      height: 2,
      mode: 1,
      layers: 1,
      resources: { 1036: concat(Buffer.alloc(28), jpeg), 1057: Buffer.alloc(9) },
    }),
    "preview.jpg": await createJpegWithPreview(),
    "moving.webp": await sharp(
      await Promise.all([createSmallImage().png().toBuffer(), createSmallImage().flip().png().toBuffer()]),
      { join: { animated: true } },
    )
      .webp()
      .toBuffer(),
    "moving.png": await createApng([frame, frame]),
    "described.png": await createImageWithMetadata().png().toBuffer(),
    "described.webp": await createImageWithMetadata().webp().toBuffer(),
    "described.jpg": await createImageWithMetadata().jpeg().toBuffer(),
    // Large enough to be decoded from its DC coefficients.
    "progressive.jpg": await createQuadrantImage(1600, 1100).jpeg({ progressive: true }).toBuffer(),
  };
}

async function createJpegWithPreview() {
  const [photo, preview] = await Promise.all(
    [9, 1].map((scale) =>
      createQuadrantImage(120 * scale, 80 * scale)
        .jpeg()
        .toBuffer(),
    ),
  );
  const packMpfEntries = (length) =>
    packLittleEndian(4, 0x20030000, length, 0, 0, 0x010002, preview.length, length - 10, 0);
  const addMpfIndex = (length) =>
    withSegment(photo, 0xe2, "MPF\0", createTiff({ 45058: packMpfEntries(length) }));
  return concat(addMpfIndex(addMpfIndex(0).length), preview);
}

async function createMediaSeeds() {
  const videoInput = createQuadrantInput({ width: 32, height: 32 });
  const mp4 = await encodeMedia(
    "mp4",
    videoInput,
    createToneInput(0.5, 8000),
    H264,
    "-g 2 -b:a 8k -metadata title=A -metadata location=+50.1+001.2/",
  );
  const remuxClip = (extension, ...flags) =>
    encodeMedia(extension, createInputArguments(mp4), "-c copy -fflags +bitexact", ...flags);
  return {
    "trimmed.mov": await encodeMedia(
      "mov",
      "-ss 0.1",
      createInputArguments(mp4),
      "-c copy -metadata title=A -movflags use_metadata_tags",
    ),
    "fragments.mp4": await remuxClip("mp4", "-movflags frag_keyframe+delay_moov -use_editlist 1"),
    "preroll.mkv": await remuxClip("mkv", "-output_ts_offset -0.1 -avoid_negative_ts disabled"),
    "a.m4a": await remuxClip("m4a", "-vn"),
    "a.asf": await remuxClip("asf", "-an"),
    "a.avi": await remuxClip("avi", "-an"),
    "a.ts": await remuxClip("ts"),
  };
}

function createDocumentSeeds() {
  const row = '<row><c t="s"><v>1</v></c><c><f>A1</f></c></row>';
  const table = "<table:table><table:table-row><table:table-cell/></table:table-row></table:table>";
  return {
    "a.vssx": createVsdx([createVisioRectangle("vsdx", RED)], { isStencil: true }),
    "a.vsx": createVdx([createVisioRectangle("vdx", RED)], { isStencil: true }),
    "a.emz": gzipSync(createEmf(RED)),
    "a.emf": createEmf(RED),
    "a.wmf": createWmf(RED),
    "a.pict": createPict(RED),
    "a.abw": createAbw("Tides"),
    "a.slk": createSlk("Tides"),
    "a.sxw": createOpenOfficeDocument("writer", "<text:p>Tides</text:p>"),
    "a.docx": createDocx(createShadedParagraph(RED) + createWordField("NUMPAGES", "1"), {
      files: { "docProps/core.xml": "<p><dc:title>A &amp; B</dc:title></p>" },
    }),
    "a.xlsx": createXlsx([{ rows: row }, { rows: row }], { strings: ["a", "b"] }),
    "a.pptx": createPptx([RED, BLUE]),
    "a.odt": createOdf("text", "<text:p>Text</text:p>"),
    "a.ods": createOdf("spreadsheet", table),
    "a.odp": createOdf("presentation", "<draw:page/><draw:page/>"),
    "a.md":
      '# A\n\n> - <b>b</b> <img alt="c"> [d](e) *f* `g`\n\n<div align="center">h &amp; i</div>\n\n|a|b|\n|-|-:|\n|1|2|\n',
    "a.log": "\x1b[38;5;200mone\x1b[48;2;1;2;3m\ttwo\rthree\x1b[0m\x1b]0;title\x07\n",
    "a.html":
      '<!doctype html><meta charset="latin1"><!-- a --><script>1</script><style>p{}</style><img src="a%20b.png"><p>A',
    "a.svgz": gzipSync(readFileSync(join(repoRoot, "samples/drawing.svg"))),
  };
}

async function createArchiveSeeds() {
  const info = '<ComicInfo><Pages><Page Image="0" Type="FrontCover"/></Pages></ComicInfo>';
  const files = [
    ["1.png", await createQuadrantImage(8, 8).png().toBuffer()],
    ["ComicInfo.xml", info],
  ];
  return {
    "4.cbr": createRar4(files),
    "5.cbr": createRar5(files),
    "locked.rar": createRar5(files, { encrypted: true }),
    "a.tgz": gzipSync(createTar(files)),
  };
}
