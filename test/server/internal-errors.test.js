import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { createService } from "../../dist/index.js";
import { createTempDirectory, repoRoot } from "../support/files.js";

const FAULTY_FORMAT = `
  import { ProofsheetError } from ${JSON.stringify(join(repoRoot, "dist/index.js"))};
  export default {
    name: "faulty",
    version: 1,
    matches: ({ head }) => head.toString() === "FAULTY",
    draw() {
      throw new ProofsheetError("internal", "Something went wrong.", { cause: new Error("a slip of ours") });
    },
  };`;
const formats = [join(createTempDirectory({ "faulty.mjs": FAULTY_FORMAT }), "faulty.mjs")];

afterEach(() => vi.restoreAllMocks());

/** Sends `length` concurrent thumbnail requests, expects a 500 for each, and returns the parsed log lines. */
async function collectFailureLogs(options, length) {
  const lines = [];
  vi.spyOn(process.stderr, "write").mockImplementation((line) => lines.push(JSON.parse(line)));
  const root = createTempDirectory({ "a.job": "FAULTY" });
  const service = await createService({ root, formats, cacheDir: createTempDirectory(), ...options });
  const requestThumbnail = async () => {
    const response = await service.fetch(new Request("http://app.test/api/thumbnail?path=a.job&wait=30000"));
    return `${response.status} ${await response.text()}`;
  };
  const responseTexts = await Promise.all(Array.from({ length }, requestThumbnail));
  await service.close();
  for (const responseText of responseTexts) {
    expect(responseText).toMatch(/^500 .*"internal"/);
    expect(responseText).not.toMatch(/slip|\.m?js/);
  }
  return lines;
}

test("a job's internal error is logged once with its stack, however many requests share it", async () => {
  expect(await collectFailureLogs({}, 5)).toMatchObject([
    {
      level: "error",
      code: "internal",
      path: "a.job",
      detail: expect.stringMatching(/a slip of ours\n +at .*faulty\.mjs/),
    },
  ]);
});

test("an exception in authorize is logged once with its stack", async () => {
  const authorize = () => {
    throw new Error("a slip of the host's");
  };
  expect(await collectFailureLogs({ authorize }, 1)).toMatchObject([
    {
      level: "error",
      code: "internal",
      detail: expect.stringMatching(/a slip of the host's\n +at .*internal-errors/),
    },
  ]);
});
