// Mutation fuzzing of proofsheet's parsers. PROOFSHEET_MUTATIONS is the number of cases per seed.
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { createMutator } from "./mutations/mutate.js";
import { seeds } from "./mutations/seeds.js";
import { startParserProcess } from "./mutations/supervise.js";

const CASES_PER_SEED = Number(process.env.PROOFSHEET_MUTATIONS ?? 10);
/** Each case of these formats starts a thread or a process, so they get fewer cases, as do large seeds. */
const SLOW_FORMATS = ["jxl", "archive"];
const LARGE_SEED_BYTES = 32 * 1024;
const { run, stop } = await startParserProcess();
afterAll(stop);

// The supervisor enforces a timeout per case, so the test needs none.
test.each(seeds)(
  "mutations of %s cause no internal error, hang or excess memory use",
  { timeout: 0 },
  async (name, bytes) => {
    const { format, failures } = await run(basename(name), bytes);
    expect(failures).toEqual([]);
    const count =
      SLOW_FORMATS.includes(format) || bytes.length > LARGE_SEED_BYTES ? CASES_PER_SEED / 5 : CASES_PER_SEED;
    const mutate = createMutator(bytes);
    const failuresByLocation = new Map();
    for (let index = 0; index < count; index++) {
      const mutated = mutate(`${fc.readConfigureGlobal().seed} ${name} ${index}`);
      for (const failure of (await run(basename(name), mutated)).failures) {
        const location = /src\/\S+/.exec(failure)?.[0] ?? failure.split("\n")[0];
        if (!failuresByLocation.has(location))
          failuresByLocation.set(location, `${saveFailingInput(name, mutated)}\n${failure}`);
      }
    }
    expect([...failuresByLocation.values()].join("\n\n")).toBe("");
  },
);

/** Saves `bytes` to a file that persists after the run, and returns its path. */
function saveFailingInput(name, bytes) {
  const path = join(mkdtempSync(join(tmpdir(), "ps-fault-")), basename(name));
  writeFileSync(path, bytes);
  return path;
}
