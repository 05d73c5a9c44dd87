// Compares small and large inputs: time must depend on the output, not on the size of the file, directory or cache.
import { createHash } from "node:crypto";
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { launchChromium } from "../../scripts/chromium.mjs";
import { copyFile, touchFile } from "../inputs.mjs";
import {
  CLI,
  measureInterleaved,
  measureMs,
  resolveRepoPath,
  runCommand,
  runNode,
  startProofsheetServer,
} from "../measure.mjs";

const LARGE_ENTRY_COUNT = 100_000;

export default async function ({ createTempDirectory, printTable }) {
  const root = createTempDirectory();
  const pairs = await createInputPairs(root);
  const server = await startProofsheetServer(root, createTempDirectory());
  const { thumbnail } = await import("../../dist/index.js");
  const rows = [];
  for (const [Input, ...paths] of pairs) {
    const interfaces = {
      HTTP(path) {
        touchFile(join(root, path));
        return server.thumbnail(path);
      },
      Library: (path) => thumbnail(join(root, path)),
      CLI: (path) => runNode([CLI, "thumb", join(root, path), "-o", join(createTempDirectory(), "out.webp")]),
    };
    const row = { Input };
    for (const [name, render] of Object.entries(interfaces)) {
      const { small, large } = await measureInterleaved(5, {
        small: () => measureMs(() => render(paths[0])),
        large: () => measureMs(() => render(paths[1])),
      });
      row[`${name}, ms`] = `${small.toFixed(0)} / ${large.toFixed(0)}`;
    }
    rows.push(row);
  }
  printTable("A thumbnail, small / large", rows);

  const browser = await launchChromium();
  const listingRows = [];
  for (const path of ["few", "many"]) {
    touchFile(join(root, path));
    const first = await server.requestRoute("list", { path });
    const next = await server.requestRoute("list", { path, cursor: JSON.parse(first.body).next ?? "" });
    touchFile(join(root, path));
    const page = await browser.newPage();
    const firstImageMs = await measureMs(async () => {
      await page.goto(`${server.base}?path=${path}`);
      await page.locator("img[src^='blob:']").first().waitFor();
    });
    await page.close();
    listingRows.push({
      Entries: path === "few" ? 100 : LARGE_ENTRY_COUNT,
      "First page, ms": first.ms,
      "Next page, ms": next.ms,
      "Browse page to first image, ms": firstImageMs,
    });
  }
  await Promise.all([browser.close(), server.stop()]);
  printTable("Directory listing", listingRows);
  printTable("Disk cache", [
    await measureCache(root, 1000, createTempDirectory()),
    await measureCache(root, LARGE_ENTRY_COUNT, createTempDirectory()),
  ]);
}

async function createInputPairs(root) {
  const runFfmpeg = (...args) => runCommand("ffmpeg", args, { cwd: root });
  await runFfmpeg(
    "-f",
    "lavfi",
    "-i",
    "testsrc2=s=1280x720:d=10",
    "-f",
    "lavfi",
    "-i",
    "anoisesrc=d=10",
    "-preset",
    "veryfast",
    "-b:v",
    "1M",
    "short.mp4",
  );
  await runFfmpeg("-i", "short.mp4", "short.mp3");
  for (const type of ["mp4", "mp3"])
    await runFfmpeg("-stream_loop", "719", "-i", `short.${type}`, "-c", "copy", `long.${type}`);
  copyFile(resolveRepoPath("samples/page.pdf"), join(root, "short.pdf"));
  await runCommand("pdfunite", [...Array(1000).fill("short.pdf"), "long.pdf"], { cwd: root });
  for (const [type, line] of [
    ["log", "2027-01-01 12:00:00 INFO request served in 12 ms\n"],
    ["csv", "Oslo,2027-01-01,12.5,rain\n"],
  ]) {
    writeFileSync(join(root, `short.${type}`), line.repeat(40));
    const block = line.repeat(Math.ceil(2 ** 24 / line.length));
    for (let count = 0; count < 64; count++) appendFileSync(join(root, `long.${type}`), block);
  }
  for (const [directory, count] of [
    ["few", 100],
    ["many", LARGE_ENTRY_COUNT],
  ]) {
    mkdirSync(join(root, directory));
    for (let index = 0; index < count; index++)
      writeFileSync(join(root, directory, `note ${index}.txt`), `Note ${index}`);
  }
  return [
    ["Video, 10 s / 2 h", "short.mp4", "long.mp4"],
    ["Audio, 10 s / 2 h", "short.mp3", "long.mp3"],
    ["PDF, 1 / 1,000 pages", "short.pdf", "long.pdf"],
    ["Log, 2 KB / 1 GB", "short.log", "long.log"],
    ["CSV, 1 KB / 1 GB", "short.csv", "long.csv"],
    ["Directory, 100 / 100,000 entries", "few", "many"],
  ];
}

/** The cache is full, so every new thumbnail evicts one entry. */
async function measureCache(root, diskEntries, directory) {
  mkdirSync(join(directory, "proofsheet-thumbnails"), { mode: 0o700 });
  for (let index = 0; index < diskEntries; index++) {
    writeFileSync(
      join(directory, "proofsheet-thumbnails", `${createHash("sha1").update(`${index}`).digest("hex")}.webp`),
      "old",
    );
  }
  writeFileSync(join(directory, "config.json"), JSON.stringify({ cache: { diskEntries, memoryEntries: 0 } }));
  let server;
  const startupMs = await measureMs(async () => {
    server = await startProofsheetServer(root, directory, "--config", join(directory, "config.json"));
  });
  const measureThumbnail = async (index) => (await server.thumbnail(`many/note ${index}.txt`)).ms;
  const { miss } = await measureInterleaved(500, { miss: measureThumbnail });
  const { hit } = await measureInterleaved(500, { hit: measureThumbnail });
  await server.stop();
  return { Entries: diskEntries, "Startup, ms": startupMs, "Uncached, ms": miss, "Disk hit, ms": hit };
}
