import { expect, test, vi } from "vitest";

const { startProcess } = vi.hoisted(() => ({
  startProcess: vi.fn(() => ({ on: () => ({ unref() {} }) })),
}));
vi.mock("node:child_process", () => ({ spawn: startProcess }));
vi.mock("../../src/platform/system.ts", async (importOriginal) => ({
  ...(await importOriginal()),
  isWindows: true,
}));

test("spawnGroup passes --title to the child and the reaper on Windows", async () => {
  const { spawnGroup } = await import("../../src/platform/processes.ts");
  spawnGroup("child.js", "temp", {});
  const [[, childArguments], [, reaperArguments]] = startProcess.mock.calls;
  expect(childArguments).toEqual(["--title=proofsheet", "child.js", "temp"]);
  expect(reaperArguments[0]).toBe("--title=proofsheet");
});
