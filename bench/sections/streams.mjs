// Measures startup and seek latency of a streamed video in Chromium, against transcoding one minute of the same video.
import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { launchChromium } from "../../scripts/chromium.mjs";
import { CLI, computeGeomean, runCommand, runNode, startProofsheetServer } from "../measure.mjs";

const LONG_SECONDS = 600;
/** Fractions of the duration. None is within the player's buffered range. */
const SEEK_FRACTIONS = [0.83, 0.27, 0.56];

export default async function ({ getInputs, createTempDirectory, printTable }) {
  const { root, byKind } = await getInputs();
  const browser = await launchChromium();
  const rows = [];
  for (const path of byKind.Video ?? []) {
    const directory = createTempDirectory();
    const extension = path.slice(path.lastIndexOf("."));
    // `-stream_loop` drops the first keyframe of each repetition of an MPEG-TS file.
    const listPath = join(createTempDirectory(), "list");
    symlinkSync(join(root, path), join(listPath, "../clip"));
    writeFileSync(listPath, "file clip\n".repeat(10 * LONG_SECONDS));
    const loopVideo = (seconds, to) =>
      runCommand("ffmpeg", [
        "-f",
        "concat",
        "-i",
        listPath,
        ...`-t ${seconds} -map 0:v:0 -map 0:a:0? -c copy`.split(" "),
        to,
      ]);
    await loopVideo(LONG_SECONDS, join(directory, `long${extension}`));
    const playback = await measurePlayback(browser, directory, createTempDirectory(), `long${extension}`);
    if (!playback) continue;
    const originals = createTempDirectory();
    await loopVideo(60, join(originals, `minute${extension}`));
    const { ms } = await runNode([CLI, "sync", originals, createTempDirectory()]);
    rows.push({
      Video: path,
      "Start, ms": playback.start,
      "Seek, ms": playback.seek,
      "Transcoding one minute, ms": ms,
      "Start, ratio": playback.start / ms,
      "Seek, ratio": playback.seek / ms,
      Target: 0.1,
    });
  }
  await browser.close();
  if (rows.length > 0) printTable("Ten-minute streams, timed from the click on the card", rows);
}

/** Returns `undefined` for a video that the browser plays natively. */
async function measurePlayback(browser, directory, cacheDirectory, name) {
  const server = await startProofsheetServer(directory, cacheDirectory);
  const page = await browser.newPage();
  try {
    await page.goto(server.base);
    await page.locator("proofsheet-thumbnail[state=ready]").waitFor();
    const startedAt = performance.now();
    await page.getByTitle(name).click();
    await page.waitForFunction(() => document.querySelector("video")?.currentTime > 0);
    const start = performance.now() - startedAt;
    const video = page.locator("video");
    if (!(await video.evaluate(({ src }) => src.startsWith("blob:")))) return undefined;
    const seeks = [];
    for (const fraction of SEEK_FRACTIONS) {
      await page.waitForTimeout(1000);
      seeks.push(await video.evaluate(measureSeek, fraction * LONG_SECONDS));
    }
    return { start, seek: computeGeomean(seeks) };
  } finally {
    await page.close();
    await server.stop();
  }
}

async function measureSeek(video, time) {
  const startedAt = performance.now();
  video.currentTime = time;
  await new Promise((resolve) => video.addEventListener("seeked", resolve, { once: true }));
  return performance.now() - startedAt;
}
