// Benchmarks a small and a large file of each less common format against its engine's CLI followed by sharp.
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { basename, extname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { strFromU8, strToU8, unzipSync, zipSync } from "fflate";
import { createDosEps, createPostScript } from "../../test/documents/make-eps.js";
import { createSensorDng } from "../../test/images/make/raw.js";
import { createMsg } from "../../test/mail/make-msg.js";
import { createMobi } from "../../test/packages/make-mobi.js";
import { touchFile } from "../inputs.mjs";
import { measureInterleaved, measureMs, resolveRepoPath, runCommand } from "../measure.mjs";
import { sharp } from "../sharp.mjs";

const ROUNDS = 3;
const BOX = { width: 360, height: 240 };
const PHOTO = { width: 3000, height: 2000 };
const LINE = "The ferry leaves the harbour at nine, calls at the island, and is back by noon.\n";

export default async function ({ createTempDirectory, printTable }) {
  const { thumbnail } = await import("../../dist/index.js");
  const rows = [];
  for (const [Kind, Baseline, renderBaseline, small, large] of await createCases(createTempDirectory())) {
    const row = { Kind, Baseline };
    for (const [Size, file] of Object.entries({ Small: small, Large: large })) {
      await thumbnail(file);
      const { proofsheet, baseline } = await measureInterleaved(ROUNDS, {
        // A new mtime prevents a child process from reusing the open file.
        proofsheet() {
          touchFile(file);
          return measureMs(() => thumbnail(file));
        },
        baseline: () => measureMs(() => renderBaseline(file)),
      });
      Object.assign(row, { [`${Size}, ms`]: proofsheet, [`${Size} baseline, ms`]: baseline });
    }
    rows.push(row);
  }
  printTable("Less common formats through `thumbnail()`", rows);
}

/** Returns, for each format: its name, the baseline's name, the baseline function, a small file and a large file. */
async function createCases(directory) {
  const writeFixture = (name, content) => {
    writeFileSync(join(directory, name), content);
    return join(directory, name);
  };
  const copySample = (name) => writeFixture(name, readFileSync(resolveRepoPath(`samples/${name}`)));
  const noise = { type: "gaussian", mean: 128, sigma: 40 };
  const seed = await sharp({ create: { width: 750, height: 500, channels: 3, noise } })
    .png()
    .toBuffer();
  const pixels = await sharp(seed).resize(PHOTO).raw().toBuffer({ resolveWithObject: true });
  const createPhoto = () => sharp(pixels.data, { raw: pixels.info });
  const [jpeg, tiff] = [
    await createPhoto().jpeg().toBuffer(),
    await createPhoto().tiff({ compression: "none" }).toBuffer(),
  ];
  const tiffFile = writeFixture("large.tif", tiff);

  async function encodeWithFfmpeg(extension, ...args) {
    const file = join(directory, `large.${extension}`);
    await runCommand("ffmpeg", ["-i", tiffFile, ...args, file]);
    return file;
  }
  async function createArchive(name, flag, members) {
    await runCommand("bsdtar", [flag, "-cf", name, ...members], { cwd: directory });
    return join(directory, name);
  }
  const createCopies = (file, count) =>
    Array.from({ length: count }, (_, index) => {
      copyFileSync(file, join(directory, `${index}${extname(file)}`));
      return `${index}${extname(file)}`;
    });
  const texts = createCopies(writeFixture("text.txt", LINE.repeat(100)), 1500);
  const createUncompressed7z = (name, members) =>
    createArchive(name, "--format=7zip", ["--options=compression=store", ...members]);

  const createThumbnail = (input) =>
    sharp(input)
      .resize({ ...BOX, fit: "inside", withoutEnlargement: true })
      .webp()
      .toBuffer();
  const captureStdout = async (program, ...args) => (await runCommand(program, args)).stdout;
  const renderWithFfmpeg = async (file) => {
    const toPng = ["-c:v", "png", "-compression_level", "0", "-pix_fmt", "rgb24", "-f", "image2pipe", "-"];
    return createThumbnail(await captureStdout("ffmpeg", "-i", file, ...toPng));
  };
  const renderWithLibRaw = async (file) =>
    createThumbnail(await captureStdout("dcraw_emu", "-w", "-h", "-T", "-Z", "-", file));
  const listMembers = async (file) => String(await captureStdout("bsdtar", "-tf", file)).split("\n");
  async function renderListing(file) {
    const lines = (await listMembers(file))
      .slice(0, 12)
      .map((name, row) => `<text y="${20 * row + 16}">${name}</text>`);
    return createThumbnail(Buffer.from(`<svg width="360" height="240">${lines.join("")}</svg>`));
  }
  const renderFirstPage = async (file) =>
    createThumbnail(await captureStdout("bsdtar", "-xOqf", file, (await listMembers(file))[0]));
  async function renderWithSoffice(file) {
    const profile = `-env:UserInstallation=${pathToFileURL(join(directory, "profile"))}`;
    await runCommand("soffice", [profile, "--headless", "--convert-to", "png", "--outdir", directory, file]);
    return createThumbnail(join(directory, `${basename(file, extname(file))}.png`));
  }
  const page = writeFixture("body.html", `<p>${LINE}</p>`);
  async function renderWithChromium() {
    const [profile, screenshotPath] = [join(directory, "browser"), join(directory, "screenshot.png")];
    const flags = [
      "--headless",
      "--no-sandbox",
      "--disable-background-networking",
      "--host-resolver-rules=MAP * ~NOTFOUND",
    ];
    await runCommand("chromium", [
      ...flags,
      `--user-data-dir=${profile}`,
      "--window-size=720,480",
      `--screenshot=${screenshotPath}`,
      page,
    ]);
    return createThumbnail(screenshotPath);
  }
  /**
   * Creates files that embed a small and a large image. The baseline receives the embedded image, so it excludes the
   * cost of extraction.
   */
  async function createContainerCase(extension, type, large, wrap) {
    const small = await createPhoto().resize(300).toFormat(type).toBuffer();
    const imagesByFile = new Map(
      [small, large].map((image, index) => [writeFixture(`wrap${index}.${extension}`, wrap(image)), image]),
    );
    return ["sharp only", (file) => createThumbnail(imagesByFile.get(file)), ...imagesByFile.keys()];
  }

  const attachment = Buffer.concat(Array(8).fill(jpeg));
  const mail = `From: a@example.invalid\nSubject: Tides\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\n${LINE}--b
Content-Type: application/zip\nContent-Transfer-Encoding: base64\n\n${attachment.toString("base64").replace(/.{76}/g, "$&\n")}\n--b--\n`;
  const msg = createMsg(
    { "0037001F": "Tides", "1000001F": LINE },
    { attachments: [{ 37010102: attachment }] },
  );
  const wpd = readFileSync(resolveRepoPath("samples/minutes.wpd"));
  const imagePath = writeFixture("page.jpg", jpeg);
  return [
    [
      "JPEG 2000",
      "`ffmpeg`",
      renderWithFfmpeg,
      copySample("picture.jp2"),
      await encodeWithFfmpeg("jp2", "-layer_rates", "20"),
    ],
    [
      "OpenEXR",
      "`ffmpeg`",
      renderWithFfmpeg,
      copySample("picture.exr"),
      await encodeWithFfmpeg("exr", "-format", "half", "-compression", "zip16"),
    ],
    ["TGA", "`ffmpeg`", renderWithFfmpeg, copySample("picture.tga"), await encodeWithFfmpeg("tga")],
    [
      "RAW without a preview",
      "`dcraw_emu -h`",
      renderWithLibRaw,
      copySample("no-preview.dng"),
      writeFixture("large.dng", createSensorDng(pixels)),
    ],
    [
      "EPS",
      ...(await createContainerCase("eps", "tiff", tiff, (tiff) =>
        createDosEps(createPostScript(), { tiff }),
      )),
    ],
    [
      "Kindle",
      ...(await createContainerCase("mobi", "jpeg", jpeg, (cover) =>
        createMobi({ fields: [[201, 0]], images: [cover] }),
      )),
    ],
    [
      "7z listing",
      "`bsdtar`",
      renderListing,
      copySample("archive.7z"),
      await createUncompressed7z("large.7z", texts),
    ],
    [
      "tar.gz listing",
      "`bsdtar`",
      renderListing,
      await createArchive("small.tgz", "-z", texts.slice(0, 5)),
      await createArchive("large.tgz", "-z", texts),
    ],
    [
      "CB7 comic",
      "`bsdtar`",
      renderFirstPage,
      await createUncompressed7z("small.cb7", [basename(copySample("photo.jpg"))]),
      await createUncompressed7z("large.cb7", createCopies(imagePath, 30)),
    ],
    ["E-mail", "`chromium`", renderWithChromium, copySample("message.eml"), writeFixture("large.eml", mail)],
    ["Outlook", "`chromium`", renderWithChromium, copySample("message.msg"), writeFixture("large.msg", msg)],
    [
      "Visio",
      "`soffice`",
      renderWithSoffice,
      copySample("flow.vsdx"),
      writeFixture("large.vsdx", createLargeVisio()),
    ],
    [
      "WordPerfect",
      "`soffice`",
      renderWithSoffice,
      copySample("minutes.wpd"),
      writeFixture("large.wpd", Buffer.concat([wpd, Buffer.from(LINE.repeat(1000))])),
    ],
  ];
}

/** Returns the Visio sample with each shape repeated 200 times. */
function createLargeVisio() {
  const parts = unzipSync(readFileSync(resolveRepoPath("samples/flow.vsdx")));
  let id = 0;
  const repeatShapes = (shapes) =>
    shapes.repeat(200).replace(/<Shape ID="\d+"/g, () => `<Shape ID="${++id}"`);
  for (const [name, bytes] of Object.entries(parts))
    parts[name] = strToU8(strFromU8(bytes).replace(/(?<=<Shapes>).*(?=<\/Shapes>)/s, repeatShapes));
  return zipSync(parts);
}
