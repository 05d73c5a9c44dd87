// Benchmarks one viewport of photos in a browser, with a cold cache, against a page of plain <img> tags.
// FIRST_SCREEN filters the run with a comma-separated list of: heic, any-heic, jpeg; 2x, 1x; proofsheet, baseline; and
// `once`, for one round.
import { readFileSync, writeFileSync } from "node:fs";
import { extname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { launchChromium } from "../../scripts/chromium.mjs";
import {
  copyFile,
  createSyntheticPhoto,
  getFileKind,
  IMAGEMAGICK,
  listFilesRecursively,
} from "../inputs.mjs";
import {
  computeMedian,
  resolveRepoPath,
  runCommand,
  startProofsheetServer,
  startServer,
} from "../measure.mjs";
import { sharp } from "../sharp.mjs";

const CARD_COUNT = 24;
const VIEWPORT = { width: 1440, height: 900 };
/** Delay between server startup and navigation, which simulates a user clicking the link. */
const PAUSE_MS = 1000;
/** The thumbnail size that the browse page requests, by pixel density. The baseline page requests the same size. */
const BOXES = { 1: { width: 360, height: 240 }, 2: { width: 504, height: 336 } };
const HEIC = { kind: "heic", megapixels: [7, 25], target: 10, baselineRounds: 1 };
/** `rounds` is keyed by pixel density. The baseline takes over ten seconds for a round of HEICs, so it runs one. */
const PHOTO_SETS = {
  heic: { ...HEIC, label: "Camera HEICs with a preview", needsPreview: true, rounds: { 2: 3, 1: 1 } },
  "any-heic": { ...HEIC, label: "Camera HEICs, with or without a preview", rounds: { 2: 1 } },
  jpeg: { kind: "jpeg", label: "12 MP JPEGs", megapixels: [11.5, 13.5], target: 1.3, rounds: { 2: 5, 1: 3 } },
};

const filters = process.env.FIRST_SCREEN?.split(",") ?? [];
const applyFilters = (choices) =>
  choices.some((choice) => filters.includes(choice))
    ? choices.filter((choice) => filters.includes(choice))
    : choices;

export default async function ({ source, createTempDirectory, printTable }) {
  const browser = await launchChromium();
  const rows = [];
  for (const name of applyFilters(Object.keys(PHOTO_SETS))) {
    const { label, target, rounds, baselineRounds = Infinity } = PHOTO_SETS[name];
    const root = createTempDirectory();
    const names = await fillDirectory(root, PHOTO_SETS[name], source, createTempDirectory());
    for (const density of applyFilters(["2x", "1x"]).map((word) => Number.parseInt(word, 10))) {
      if (!rounds[density] || names.length === 0) continue;
      writeFileSync(join(root, ".baseline.html"), renderBaselinePage(names, BOXES[density]));
      const serverStarters = {
        proofsheet: () => startProofsheetServer(root, createTempDirectory()),
        baseline: () =>
          startServer([resolveRepoPath("bench/baselines/thumbnail-server.mjs"), root, createTempDirectory()]),
      };
      const pageLoads = { proofsheet: [], baseline: [] };
      for (let round = 0; round < (filters.includes("once") ? 1 : rounds[density]); round++) {
        for (const candidate of applyFilters(Object.keys(serverStarters)).filter(
          (candidate) => candidate === "proofsheet" || round < baselineRounds,
        ))
          pageLoads[candidate].push(await measurePageLoad(browser, serverStarters[candidate], density));
      }
      const getMedian = (candidate, metric) =>
        computeMedian(pageLoads[candidate].map((timings) => timings[metric]));
      const [firstImageMs, finalImageMs, baselineMs] = [
        getMedian("proofsheet", "firstImageMs"),
        getMedian("proofsheet", "finalImageMs"),
        getMedian("baseline", "finalImageMs"),
      ];
      rows.push({
        Photos: label,
        Density: density,
        "First images, ms": firstImageMs,
        "Final images, ms": finalImageMs,
        "Baseline, ms": baselineMs,
        Speedup: baselineMs / firstImageMs || undefined,
        Target: density === 2 ? target : undefined,
        "Speedup, final images": baselineMs / finalImageMs || undefined,
        Requests: getMedian("proofsheet", "requests"),
        "202 responses": getMedian("proofsheet", "pending"),
      });
    }
  }
  await browser.close();
  printTable(`The first screen: ${CARD_COUNT} cards at ${VIEWPORT.width}x${VIEWPORT.height}`, rows);
}

/**
 * Fills `root` with `CARD_COUNT` photos of `kind`, cycling through those in `source`, or using a synthetic photo if it
 * has none.
 */
async function fillDirectory(
  root,
  { kind, label, megapixels: [minMegapixels, maxMegapixels], needsPreview },
  source,
  tempDirectory,
) {
  const photos = [];
  for (const path of source ? listFilesRecursively(source) : []) {
    if (getFileKind(path).toLowerCase() !== kind) continue;
    const { width, height } = await sharp(join(source, path), { unlimited: true })
      .metadata()
      .catch(() => ({}));
    if (!(width * height >= minMegapixels * 1e6 && width * height <= maxMegapixels * 1e6)) continue;
    if (needsPreview && !readFileSync(join(source, path)).subarray(0, 65_536).includes("thmb")) continue;
    // Older libheif versions reject photos from newer phones.
    const isBaselineReadable = await runCommand(IMAGEMAGICK, [
      "-ping",
      `${join(source, path)}[0]`,
      "info:",
    ]).catch(() => false);
    if (isBaselineReadable) photos.push(join(source, path));
  }
  // A synthetic photo has no embedded preview.
  if (photos.length === 0 && needsPreview) return [];
  if (photos.length === 0) {
    const jpeg = join(tempDirectory, "synthetic.jpeg");
    await (await createSyntheticPhoto(4032, 3024)).jpeg({ quality: 90 }).toFile(jpeg);
    photos.push(join(tempDirectory, `synthetic.${kind}`));
    if (kind === "heic") await runCommand(IMAGEMAGICK, [jpeg, "-quality", "50", photos[0]]);
  }
  console.log(`${label}: ${photos.length} distinct files`);
  return Array.from({ length: CARD_COUNT }, (_, index) => {
    const photo = photos[index % photos.length];
    const name = `${100 + index}${extname(photo)}`;
    copyFile(photo, join(root, name));
    return name;
  });
}

function renderBaselinePage(names, box) {
  const images = names.map((path) => `<img src="/api/thumbnail?${new URLSearchParams({ path, ...box })}">`);
  return `<!doctype html><style>img { width: 204px; height: 149px; margin: 14px; object-fit: contain }</style>${images.join("")}`;
}

/** Starts a server and loads its page in a new browser context. Times are relative to the start of navigation. */
async function measurePageLoad(browser, start, deviceScaleFactor) {
  const context = await browser.newContext({ viewport: VIEWPORT, deviceScaleFactor });
  const page = await context.newPage();
  await page.addInitScript(watchCards, CARD_COUNT);
  const server = await start();
  try {
    await sleep(PAUSE_MS);
    await page.goto(server.base, { waitUntil: "commit" });
    return await page.evaluate(() => window.loadTimings);
  } finally {
    await context.close();
    await server.stop();
  }
}

/** Runs in the page. Records when each card's first image and final image have loaded. */
function watchCards(count) {
  const [firstLoadTimes, finalLoadTimes] = [new Map(), new Map()];
  window.loadTimings = new Promise((resolve, reject) => {
    setTimeout(reject, 90_000, new Error("Timed out after 90 s: not every card loaded an image."));
    const onLoad = ({ target }) => {
      if (!/^blob:|\/api\/thumbnail/.test(target.src)) return;
      const card = target.getRootNode().host ?? target;
      if (!firstLoadTimes.has(card)) firstLoadTimes.set(card, performance.now());
      if (card.getAttribute("state") !== "draft") finalLoadTimes.set(card, performance.now());
      if (finalLoadTimes.size < count) return;
      const requests = performance
        .getEntriesByType("resource")
        .filter(({ name }) => name.includes("/api/thumbnail"));
      resolve({
        firstImageMs: Math.max(...firstLoadTimes.values()),
        finalImageMs: Math.max(...finalLoadTimes.values()),
        requests: requests.length,
        pending: requests.filter(({ responseStatus }) => responseStatus === 202).length,
      });
    };
    document.addEventListener("load", onLoad, true);
    document.addEventListener("error", ({ target }) => reject(new Error(`${target.src} failed.`)), true);
    // A load event does not leave its shadow tree.
    const { attachShadow } = Element.prototype;
    Element.prototype.attachShadow = function (options) {
      const root = attachShadow.call(this, options);
      root.addEventListener("load", onLoad, true);
      return root;
    };
  });
}
