// The default baseline: a straightforward thumbnail server with the same route as proofsheet and a concurrency of 2. It
// serves ROOT/.baseline.html at `/`.
// Usage: node thumbnail-server.mjs ROOT TEMP_DIRECTORY
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { join, parse } from "node:path";
import { pathToFileURL } from "node:url";
import { getFileKind, IMAGEMAGICK } from "../inputs.mjs";
import { runCommand } from "../measure.mjs";
import { sharp } from "../sharp.mjs";

const [root, tempDirectory] = process.argv.slice(2);
sharp.cache(false);
let browser;

const captureStdout = async (command, args) => (await runCommand(command, args)).stdout;
const extractFrame = (...args) =>
  captureStdout("ffmpeg", ["-v", "error", ...args, "-frames:v", "1", "-c:v", "png", "-f", "image2pipe", "-"]);
const renderPdf = (file) => captureStdout("pdftoppm", ["-png", "-singlefile", "-scale-to", "720", file]);

async function renderText(file) {
  const lines = (await readFile(file, "utf8")).split(/\r?\n/, 15).map((line, index) => {
    const escaped = line
      .slice(0, 60)
      .replace(/\p{Cc}/gu, " ")
      .replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`);
    return `<text x="10" y="${20 + 15 * index}" xml:space="preserve">${escaped}</text>`;
  });
  const background = '<rect width="360" height="240" fill="#fff"/>';
  return Buffer.from(
    `<svg xmlns="http://www.w3.org/2000/svg" width="360" height="240" font-family="monospace" font-size="11">${background}${lines.join("")}</svg>`,
  );
}

const renderersByKind = {
  HEIC: (file, _slot, box) =>
    captureStdout(IMAGEMAGICK, [`${file}[0]`, "-auto-orient", "-thumbnail", box.join("x"), "png:-"]),
  Text: renderText,
  Table: renderText,
  PDF: renderPdf,
  async Video(file) {
    const frame = await extractFrame("-ss", "1", "-i", file);
    return frame.length > 0 ? frame : extractFrame("-i", file);
  },
  Audio: (file) => extractFrame("-t", "30", "-i", file, "-filter_complex", "showwavespic=s=360x240"),
  async Office(file, slot) {
    const directory = await mkdtemp(join(tempDirectory, "pdf-"));
    const profile = `-env:UserInstallation=${pathToFileURL(join(tempDirectory, `profile-${slot}`))}`;
    await runCommand("soffice", [profile, "--headless", "--convert-to", "pdf", "--outdir", directory, file]);
    return renderPdf(join(directory, `${parse(file).name}.pdf`)).finally(() =>
      rm(directory, { recursive: true }),
    );
  },
  async HTML(file) {
    browser ??= import("../../scripts/chromium.mjs").then(({ launchChromium }) => launchChromium());
    const page = await (await browser).newPage({
      javaScriptEnabled: false,
      offline: true,
      viewport: { width: 1080, height: 720 },
    });
    try {
      await page.route(/^https?:/, (route) => route.abort());
      await page.goto(pathToFileURL(file).href);
      return await page.screenshot();
    } finally {
      await page.close();
    }
  },
};

const freeSlots = [0, 1];
const waiters = [];

const server = createServer(async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, "http://localhost");
  if (pathname === "/")
    return response.setHeader("content-type", "text/html").end(await readFile(join(root, ".baseline.html")));
  if (!searchParams.has("path")) return response.writeHead(404).end();
  const file = join(root, searchParams.get("path"));
  const box = [Number(searchParams.get("width") ?? 360), Number(searchParams.get("height") ?? 240)];
  const slot = freeSlots.pop() ?? (await new Promise((resolve) => waiters.push(resolve)));
  try {
    const input = (await renderersByKind[getFileKind(file)]?.(file, slot, box)) ?? file;
    response.end(
      await sharp(input)
        .rotate()
        .resize(...box, { fit: "inside", withoutEnlargement: true })
        .webp()
        .toBuffer(),
    );
  } catch (error) {
    response.writeHead(500).end(error.message);
  } finally {
    if (waiters.length > 0) waiters.shift()(slot);
    else freeSlots.push(slot);
  }
}).listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/`));

process.on("SIGTERM", async () => {
  await (await browser)?.close();
  process.exit();
});
