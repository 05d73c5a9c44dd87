// Benchmarks the first and subsequent pages of a PDF against one run of pdftoppm and sharp per page.
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { computeGeomean, measureInterleaved, measureMs, runCommand } from "../measure.mjs";
import { sharp } from "../sharp.mjs";

const ROUNDS = 7;
const SIZES = { Thumbnail: { width: 360, height: 240 }, Preview: { width: 1920, height: 1280 } };

export default async function ({ getInputs, createTempDirectory, printTable }) {
  const { root, byKind } = await getInputs();
  const { thumbnail } = await import("../../dist/index.js");
  const rows = [];
  for (const [Size, box] of Object.entries(SIZES)) {
    const timings = { First: [], Next: [] };
    for (const path of byKind.PDF) {
      const pageCount = await countPages(join(root, path));
      if (pageCount === 0) continue;
      // Each round uses a new copy, which no child process has open.
      const directory = createTempDirectory();
      const getCopyPath = (round) => join(directory, `${round}.pdf`);
      for (let round = 0; round < ROUNDS; round++) copyFileSync(join(root, path), getCopyPath(round));
      const measurePages = (rounds, getFile, getPage) =>
        measureInterleaved(rounds, {
          proofsheet: (round) => measureMs(() => thumbnail(getFile(round), { ...box, page: getPage(round) })),
          baseline: (round) => measureMs(() => renderWithPoppler(getFile(round), getPage(round), box)),
        });
      timings.First.push(await measurePages(ROUNDS, getCopyPath, () => 1));
      const getOpenCopyPath = () => getCopyPath(ROUNDS - 1);
      if (pageCount > 1)
        timings.Next.push(
          await measurePages(Math.min(ROUNDS, pageCount - 1), getOpenCopyPath, (round) => round + 2),
        );
    }
    for (const [Page, files] of Object.entries(timings)) {
      const [proofsheetMs, baselineMs] = ["proofsheet", "baseline"].map((name) =>
        computeGeomean(files.map((timing) => timing[name])),
      );
      const times = {
        "proofsheet, ms": proofsheetMs,
        "Baseline, ms": baselineMs,
        Speedup: baselineMs / proofsheetMs,
      };
      if (files.length > 0) rows.push({ Size, Page, Files: files.length, ...times, Target: 3 });
    }
  }
  printTable("PDF pages through `thumbnail()`", rows);
}

/** Poppler cannot fit to a box, so this renders at the longer side of `box`. */
async function renderWithPoppler(file, page, box) {
  const args = ["-png", "-singlefile", "-f", page, "-scale-to", box.width, file];
  const { stdout } = await runCommand("pdftoppm", args.map(String));
  return sharp(stdout)
    .resize({ ...box, fit: "inside" })
    .webp()
    .toBuffer();
}

/** Returns 0 for an encrypted file. */
function countPages(file) {
  const parsePageCount = ({ stdout }) => Number(/^Pages: +(\d+)/m.exec(stdout)[1]);
  return runCommand("pdfinfo", [file]).then(parsePageCount, () => 0);
}
