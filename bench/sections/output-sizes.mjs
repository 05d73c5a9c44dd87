// Benchmarks custom output sizes from the library against sharp in-process.
import { join } from "node:path";

import { thumbnail, thumbnails } from "../../dist/index.js";
import { computeGeomean, measureInterleaved, measureMs } from "../measure.mjs";
import { sharp } from "../sharp.mjs";

const SOCIAL_CARD = { width: 1200, height: 630, fit: "cover" };
const SIZES = [1600, 800, 400, 200].map((width) => ({ width }));
const ROUNDS = 9;

export default async function ({ getInputs, printTable }) {
  const { root, byKind } = await getInputs();
  // Every round must decode again.
  sharp.cache(false);
  const socialCardRows = [];
  for (const name of byKind.JPEG ?? []) {
    const path = join(root, name);
    const { width, height } = await sharp(path).metadata();
    if (width * height < 8e6) continue;
    const { proofsheet, baseline } = await measureAfterWarmUp({
      proofsheet: () => thumbnail(path, { ...SOCIAL_CARD, type: "jpeg" }),
      baseline: () => sharp(path).autoOrient().resize(SOCIAL_CARD).jpeg().toBuffer(),
    });
    socialCardRows.push({
      File: name,
      "proofsheet, ms": proofsheet,
      "sharp, ms": baseline,
      Speedup: baseline / proofsheet,
      Target: 1,
    });
  }
  if (socialCardRows.length > 0) printTable("A 1200x630 JPEG from a large photo", socialCardRows);

  const rows = [];
  for (const [kind, names] of Object.entries(byKind)) {
    if (process.env.KINDS && !process.env.KINDS.split(",").includes(kind)) continue;
    const timings = [];
    for (const path of names.slice(0, 3).map((name) => join(root, name)))
      timings.push(
        await measureAfterWarmUp({
          one: () => thumbnail(path, SIZES[0]),
          four: () => thumbnails(path, SIZES),
        }),
      );
    const [one, four] = ["one", "four"].map((name) => computeGeomean(timings.map((timing) => timing[name])));
    rows.push({ Kind: kind, "Largest, ms": one, "All four, ms": four, Ratio: four / one, "Max ratio": 1.5 });
  }
  printTable("Widths of 1600, 800, 400 and 200 from one call", rows);
}

async function measureAfterWarmUp(candidates) {
  for (const warmUp of Object.values(candidates)) await warmUp();
  const timed = Object.entries(candidates).map(([name, task]) => [name, () => measureMs(task)]);
  return measureInterleaved(ROUNDS, Object.fromEntries(timed));
}
