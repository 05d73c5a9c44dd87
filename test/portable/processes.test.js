import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createConfigFlags, startCli } from "../support/built.js";
import { createTempDirectory, repoRoot } from "../support/files.js";
import { createTempEnv, isRunning } from "./support.js";

/** Starts `thumb` on a job that hangs, with a converter process and a grandchild process. */
async function startHangingJob({ bytes, ...settings } = {}, { asUpload = false } = {}) {
  const [tempDirectory, report] = [createTempDirectory(), join(createTempDirectory(), "pids")];
  const content = JSON.stringify({ report, bytes });
  const file = join(createTempDirectory({ "a.stuck": content }), "a.stuck");
  const flags = createConfigFlags({
    formats: [join(repoRoot, "test/portable/hanging-format.js")],
    ...settings,
  });
  const input = asUpload ? ["-", "--name", "a.stuck"] : [file];
  const cli = startCli(["thumb", ...input, "-o", `${file}.webp`, ...flags], {
    env: createTempEnv(tempDirectory),
  });
  cli.child.stdin.end(asUpload ? content : "");
  await expect.poll(() => existsSync(report) || cli.output.stderr).toBe(true);
  const pids = JSON.parse(readFileSync(report));
  async function expectNoLeaks() {
    await expect.poll(() => pids.filter(isRunning)).toEqual([]);
    await expect.poll(() => readdirSync(tempDirectory)).toEqual([]);
  }
  return { ...cli, pids, tempDirectory, expectNoLeaks };
}

test("a child process and its converters are killed on timeout", async () => {
  const { done, expectNoLeaks } = await startHangingJob({ limits: { deadlineMs: { stuck: 8000 } } });
  expect((await done).stderr).toContain("(timeout)");
  await expectNoLeaks();
});

test("a child process, its converters and the upload are removed when the parent is killed", async () => {
  const { child, pids, tempDirectory, expectNoLeaks } = await startHangingJob({}, { asUpload: true });
  expect(pids.filter(isRunning)).toHaveLength(3);
  expect(readdirSync(tempDirectory).filter((name) => name.startsWith(".proofsheet-"))).toHaveLength(1);
  child.kill("SIGKILL");
  await expectNoLeaks();
});

test("a child process and its converters are killed when they exceed the memory budget", async () => {
  const { done, expectNoLeaks } = await startHangingJob({ memory: 500_000_000, bytes: 500_000_000 });
  expect((await done).stderr).toContain("(too-large)");
  await expectNoLeaks();
});
