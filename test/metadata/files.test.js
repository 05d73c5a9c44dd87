// Tests inspect() for each format. ExifTool and FFmpeg write the metadata.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { strToU8, zipSync } from "fflate";
import sharp from "sharp";
import { beforeAll, describe, expect, test } from "vitest";
import { inspect, thumbnail } from "../../dist/index.js";
import { createClapBox, createHeif, createIrotBox, encodeItem, withProperties } from "../heif/make-heif.js";
import { concatBytes as bytesOf, withSegment } from "../images/make/bytes.js";
import { createPngChunk, withChunkLast } from "../images/make/png.js";
import { rawBuilders } from "../images/make/raw.js";
import { asLong, createStripTags, createTiff } from "../images/make/tiff.js";
import {
  createQuadrantInput,
  createToneInput,
  encodeMedia,
  encodeToPipe,
  H264,
  setTrackMatrix,
} from "../media/clips.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";

const readSample = (name) => readFileSync(getSamplePath(name));
const writeTempFile = (name, content) => join(createTempDirectory({ [name]: content }), name);
const inspectContent = (content, options, name = "file") => inspect(writeTempFile(name, content), options);
const createPlainImage = (width, height) =>
  sharp({ create: { width, height, channels: 3, background: "teal" } });
const withoutFfmpeg = { programs: { ffmpeg: "/nonexistent", ffprobe: "/nonexistent" } };

/** Copies the samples `names` to a temporary directory, writes `tags` into each, and returns the directory. */
function createTaggedSamples(names, ...tags) {
  const directory = createTempDirectory(Object.fromEntries(names.map((name) => [name, readSample(name)])));
  execFileSync("exiftool", ["-q", "-q", "-m", "-overwrite_original", ...tags, ...names], { cwd: directory });
  return directory;
}

describe("inspect() of an image", () => {
  const names = ["jpg", "heic", "dng"].map((type) => `photo.${type}`);
  names.push(...["png", "webp", "avif", "tif", "jxl", "psd"].map((type) => `picture.${type}`));
  const directories = {};
  beforeAll(() => {
    directories.exif = createTaggedSamples(
      names,
      ...["-EXIF:DateTimeOriginal=2021:06:05 14:03:02", "-EXIF:OffsetTimeOriginal=-03:30"],
      ...["-EXIF:Make=NIKON CORPORATION", "-EXIF:Model=NIKON Z 6", "-EXIF:Artist=Zoë", "-EXIF:XPTitle=港"],
      ...["-EXIF:ImageDescription=Лодки", "-EXIF:Copyright=© Zoë"],
      ...[
        "-EXIF:GPSLatitude=33.5",
        "-EXIF:GPSLatitudeRef=S",
        "-EXIF:GPSLongitude=70.25",
        "-EXIF:GPSLongitudeRef=W",
      ],
    );
    directories.xmp = createTaggedSamples(
      names,
      ...[
        "-EXIF:ImageDescription=Outdated",
        "-XMP:Title=A & <B>",
        "-XMP:Title-de=Hafen",
        "-XMP:Description=夕焼け 🌅",
      ],
      ...["-XMP:Creator=Ana", "-XMP:Creator=Bo", "-XMP:Rights=CC0", "-XMP:DateCreated=1999:12:31"],
    );
  });

  test.each(names)("returns the EXIF of %s, and its GPS position only with location: true", async (name) => {
    const metadata = await inspect(join(directories.exif, name));
    expect(metadata).toMatchObject({
      ...{ takenAt: "2021-06-05T14:03:02-03:30", camera: "NIKON Z 6", title: "港", caption: "Лодки" },
      ...{ author: "Zoë", copyright: "© Zoë" },
    });
    expect(metadata).not.toHaveProperty("location");
    const { location } = await inspect(join(directories.exif, name), { location: true });
    expect(location).toEqual({ latitude: -33.5, longitude: -70.25 });
  });

  test.each(names)("prefers XMP to EXIF in %s", async (name) => {
    expect(await inspect(join(directories.xmp, name))).toMatchObject({
      ...{
        title: "A & <B>",
        caption: "夕焼け 🌅",
        author: "Ana, Bo",
        copyright: "CC0",
        takenAt: "1999-12-31",
      },
    });
  });

  test.each([
    ["Windows-1252", "Café – été", []],
    ["UTF-8", "Café 港", ["-IPTC:CodedCharacterSet=UTF8"]],
  ])("reads IPTC in %s", async (_, caption, flags) => {
    const names = ["photo.jpg", "picture.tif", "picture.psd"];
    const times = ["-IPTC:DateCreated=2003:04:05", "-IPTC:TimeCreated=06:07:08+02:00"];
    const directory = createTaggedSamples(
      names,
      ...flags,
      ...times,
      `-IPTC:Caption-Abstract=${caption}`,
      "-IPTC:By-line=Ana",
    );
    for (const name of names) {
      const metadata = await inspect(join(directory, name));
      expect(metadata, name).toMatchObject({ caption, author: "Ana", takenAt: "2003-04-05T06:07:08+02:00" });
    }
  });

  test("reads PNG text chunks before and after the image data", async () => {
    const taggedPng = readFileSync(
      join(createTaggedSamples(["picture.png"], "-PNG:Title=港"), "picture.png"),
    );
    const metadata = await inspectContent(withChunkLast(taggedPng, createPngChunk("tEXt", "Author\0Zo\xeb")));
    expect(metadata).toMatchObject({ title: "港", author: "Zoë" });
  });

  test("omits camera placeholder values, and truncates long text", async () => {
    const directory = createTaggedSamples(
      ["photo.jpg"],
      ...[
        "-ImageDescription=OLYMPUS DIGITAL CAMERA  ",
        "-DateTimeOriginal#=0000:00:00 00:00:00",
        "-Artist=   ",
      ],
      ...["-GPSLatitude=0", "-GPSLongitude=0", `-XMP:Title=${"x".repeat(9000)}`],
    );
    const { size, ...metadata } = await inspect(join(directory, "photo.jpg"), { location: true });
    expect(metadata).toEqual({
      format: "jpeg",
      mime: "image/jpeg",
      width: 640,
      height: 480,
      title: "x".repeat(2000),
    });
  });

  test("ignores corrupt XMP and EXIF", async () => {
    const photo = readFileSync(join(directories.exif, "photo.jpg"));
    const badXmp = withSegment(photo, 0xe1, "http://ns.adobe.com/xap/1.0/\0<x:xmpmeta><rdf:RDF <<");
    expect(await inspectContent(badXmp)).toMatchObject({ width: 640, author: "Zoë" });
    const badExif = withSegment(
      readSample("photo.jpg"),
      0xe1,
      "Exif\0\0II*\0\x08\0\0\0",
      Buffer.alloc(99, 0xff),
    );
    expect(await inspectContent(badExif)).toMatchObject({ width: 640, height: 480 });
  });

  test.each(["jpeg", "png", "webp", "tiff"])("returns the oriented size of a rotated %s", async (type) => {
    const path = writeTempFile(
      "file",
      await createPlainImage(60, 40).withMetadata({ orientation: 6 }).toFormat(type).toBuffer(),
    );
    expect(await inspect(path)).toMatchObject({ width: 40, height: 60, mime: `image/${type}` });
    expect(await thumbnail(path)).toMatchObject({ width: 40, height: 60 });
  });

  test("applies a HEIC's crop and rotation to its size", async () => {
    const crop = createClapBox({ left: 8, top: 8, width: 100, height: 40 }, { width: 128, height: 64 });
    const file = createHeif(
      withProperties(await encodeItem(createPlainImage(128, 64)), crop, createIrotBox(1)),
    );
    expect(await inspectContent(file, withoutFfmpeg)).toMatchObject({ width: 40, height: 100 });
  });

  test.each(["dng", "nef", "arw", "pef", "orf", "crw"])(
    "returns the photo's size for a %s, not the preview's",
    async (kind) => {
      const preview = await createPlainImage(30, 20).jpeg().toBuffer();
      const metadata = await inspectContent(
        rawBuilders[kind]({ large: preview, small: preview, orientation: 6 }),
      );
      expect(metadata).toMatchObject({ format: "raw", width: 40, height: 60 });
    },
  );

  test("returns the size of an image that exceeds limits.pixels", async () => {
    const metadata = await inspectContent(readSample("photo.jpg"), { limits: { pixels: 100 } });
    expect(metadata).toMatchObject({ width: 640, height: 480 });
  });

  test("excludes reduced-resolution images from a TIFF's page count", async () => {
    const createPage = (extra) => ({
      ...createStripTags(Buffer.alloc(48), { width: 4, height: 4 }),
      ...extra,
    });
    expect(
      (
        await inspectContent(
          createTiff(createPage({ next: createPage({ 254: asLong(1), next: createPage() }) })),
        )
      ).pages,
    ).toBe(2);
  });
});

describe("inspect() of video and audio", () => {
  const tagArgs = ["title=港 & co", "artist=Zoë", "copyright=CC0", "comment=Лодки"].flatMap((tag) => [
    "-metadata",
    tag,
  ]);
  const expectedTags = { title: "港 & co", author: "Zoë", copyright: "CC0", caption: "Лодки" };
  const createClip = (type, ...extraArgs) =>
    encodeMedia(
      type,
      createQuadrantInput({ seconds: 1 }),
      createToneInput(1),
      H264,
      "-c:a aac",
      ...extraArgs,
    );

  test.each([
    ["mp4", "video/mp4", withoutFfmpeg],
    ["mov", "video/quicktime", withoutFfmpeg],
    ["mkv", "video/matroska", {}],
  ])("returns the tags, size, codecs and location of %s", async (type, mime, options) => {
    const extraArgs = "-metadata creation_time=2020-02-03T04:05:06Z -metadata location=-33.5000+070.2500/";
    const file = await createClip(type, tagArgs, extraArgs, "-aspect 16:9");
    const metadata = await inspectContent(file, options);
    expect(metadata).toMatchObject({
      ...expectedTags,
      mime,
      width: 427,
      height: 240,
      takenAt: "2020-02-03T04:05:06Z",
    });
    expect(metadata).toMatchObject({
      videoCodec: "h264",
      audioCodec: "aac",
      duration: expect.closeTo(1, 0.8),
    });
    expect(metadata).not.toHaveProperty("location");
    const { location } = await inspectContent(file, { ...options, location: true });
    expect(location).toEqual({ latitude: -33.5, longitude: 70.25 });
  });

  test("returns the oriented size, local time and camera of a phone video", async () => {
    const keys = ["creationdate=2020-02-03T04:05:06+0100", "make=Apple", "model=iPhone 12"];
    const tags = keys.flatMap((key) => ["-metadata", `com.apple.quicktime.${key}`]);
    const file = setTrackMatrix(await createClip("mov", tags, "-movflags use_metadata_tags"), [0, 1, -1, 0]);
    expect(await inspectContent(file, withoutFfmpeg)).toMatchObject({
      ...{ width: 240, height: 320, takenAt: "2020-02-03T04:05:06+01:00", camera: "Apple iPhone 12" },
    });
  });

  test("returns the oriented size of a fragmented MP4", async () => {
    const file = await encodeToPipe(
      "mp4",
      createQuadrantInput({ seconds: 1 }),
      H264,
      "-movflags frag_keyframe+empty_moov",
    );
    expect(await inspectContent(setTrackMatrix(file, [0, 1, -1, 0]))).toMatchObject({
      width: 240,
      height: 320,
      duration: 1,
    });
  });

  test.each([
    ["mp3", "audio/mpeg", "mp3"],
    ["flac", "audio/flac", "flac"],
    ["m4a", "audio/mp4", "aac"],
    ["opus", "audio/ogg", "opus"],
  ])("reads %s without FFmpeg", async (type, mime, audioCodec) => {
    const metadata = await inspectContent(
      await encodeMedia(type, createToneInput(1), tagArgs),
      withoutFfmpeg,
    );
    expect(metadata).toMatchObject({
      format: "audio",
      mime,
      audioCodec,
      title: expectedTags.title,
      author: expectedTags.author,
    });
    expect(metadata.duration).toBeCloseTo(1, 0.8);
  });

  test("falls back to FFmpeg for CAF audio", async () => {
    expect(await inspectContent(await encodeMedia("caf", createToneInput(1)))).toMatchObject({
      mime: "audio/x-caf",
      duration: 1,
    });
  });
});

describe("inspect() of other formats", () => {
  test("decodes an HTML page's title in its declared encoding", async () => {
    const html =
      '<meta charset="windows-1251"><title>\xcb\xee\xe4\xea\xe8 &amp;\n co</title><meta name="Author" content="Ana">';
    expect(await inspectContent(bytesOf(html), {}, "a.html")).toMatchObject({
      title: "Лодки & co",
      author: "Ana",
    });
  });

  test("returns an SVG's own title, not a nested element's", async () => {
    const svg =
      '<svg viewBox="0 0 300 100"><g><title>Shape</title></g><title>Map</title><desc>Of a bay</desc></svg>';
    expect(await inspectContent(svg)).toMatchObject({
      width: 300,
      height: 100,
      title: "Map",
      caption: "Of a bay",
    });
    expect(await inspectContent('<svg width="20mm" height="10mm"></svg>')).toMatchObject({
      width: 57,
      height: 28,
    });
  });

  test("returns an EPUB's title, authors and description", async () => {
    const opfMetadata =
      "<dc:title>A &amp; B</dc:title><dc:creator>Ana</dc:creator><dc:creator>Bo</dc:creator>";
    const book = zipSync({
      "META-INF/container.xml": strToU8('<container><rootfile full-path="a.opf"/></container>'),
      "a.opf": strToU8(`<package>${opfMetadata}<dc:description>&lt;p>Good&lt;/p></dc:description></package>`),
    });
    expect(await inspectContent(book)).toMatchObject({ title: "A & B", author: "Ana, Bo", caption: "Good" });
  });

  test("returns a comic's page count and a font's name", async () => {
    const page = readSample("photo.jpg");
    const comic = zipSync({ "1.jpg": page, "2.jpg": page, "__MACOSX/._1.jpg": page });
    expect(await inspectContent(comic)).toMatchObject({ format: "comic", pages: 2 });
    expect(await inspect(getSamplePath("blocks.ttf"))).toMatchObject({ title: "Blocks" });
  });

  test("returns the format of a directory and of an unsupported file", async () => {
    expect(await inspect(createTempDirectory())).toEqual({ format: "folder" });
    const database = bytesOf("SQLite format 3\0", Buffer.alloc(84));
    expect(await inspectContent(database)).toEqual({
      format: "unknown",
      size: 100,
      mime: "application/x-sqlite3",
    });
  });
});
