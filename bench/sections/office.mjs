// Benchmarks the later pages of Office files against soffice to PDF followed by pdftoppm.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { touchFile } from "../inputs.mjs";
import { computeGeomean, measureInterleaved, measureMs, runCommand } from "../measure.mjs";
import { sharp } from "../sharp.mjs";

const ROUNDS = 3;
const BOX = { width: 360, height: 240 };

export default async function ({ getInputs, createTempDirectory, printTable }) {
  const { root, byKind } = await getInputs();
  const { inspect, thumbnail } = await import("../../dist/index.js");
  const profile = `-env:UserInstallation=${pathToFileURL(createTempDirectory())}`;

  async function toPdf(file) {
    const directory = createTempDirectory();
    await runCommand("soffice", [profile, "--headless", "--convert-to", "pdf", "--outdir", directory, file]);
    return join(directory, readdirSync(directory)[0]);
  }

  const timings = [];
  for (const file of byKind.Office.map((path) => join(root, path))) {
    const { pages } = await inspect(file).catch(() => ({}));
    if (!(pages > 2)) continue;
    // These also warm both engines.
    const pdf = await toPdf(file);
    await thumbnail(file);
    touchFile(file);
    const secondPage = await measureMs(() => thumbnail(file, { page: 2 }));
    const subsequentPages = await measureInterleaved(Math.min(ROUNDS, pages - 2), {
      proofsheet: (round) => measureMs(() => thumbnail(file, { page: round + 3 })),
      baseline: (round) => measureMs(async () => renderPdfPage(await toPdf(file), round + 3)),
      cachedPdf: (round) => measureMs(() => renderPdfPage(pdf, round + 3)),
    });
    timings.push({ secondPage, ...subsequentPages });
  }
  if (timings.length === 0) return;
  const getMeanMs = (name) => computeGeomean(timings.map((timing) => timing[name]));
  const buildRow = (Page, proofsheetKey, Baseline, baselineKey, Target) => ({
    Page,
    "proofsheet, ms": getMeanMs(proofsheetKey),
    Baseline,
    "Baseline, ms": getMeanMs(baselineKey),
    Speedup: getMeanMs(baselineKey) / getMeanMs(proofsheetKey),
    Target,
  });
  printTable(`Later pages of ${timings.length} Office files through \`thumbnail()\``, [
    buildRow("Page 2, which loads the file", "secondPage", "`soffice` and `pdftoppm`", "baseline"),
    buildRow("Subsequent pages", "proofsheet", "`soffice` and `pdftoppm`", "baseline", 10),
    buildRow("Subsequent pages", "proofsheet", "`pdftoppm` on a cached PDF", "cachedPdf"),
  ]);
}

async function renderPdfPage(pdf, page) {
  const args = ["-png", "-singlefile", "-f", page, "-scale-to", BOX.width, pdf];
  const { stdout } = await runCommand("pdftoppm", args.map(String));
  return sharp(stdout)
    .resize({ ...BOX, fit: "inside" })
    .webp()
    .toBuffer();
}
