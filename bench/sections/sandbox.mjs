// The cost of the sandbox, and of a new child for each file, relative to `sandbox: "off"`.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { CLI, computeGeomean, measureInterleaved, measureMs, runNode } from "../measure.mjs";

const FILES_PER_KIND = 4;

export default async function ({ getInputs, createTempDirectory, printTable }) {
  const { root, byKind } = await getInputs();
  const directory = createTempDirectory();
  const createCommandBenchmark = (sandbox, env) => {
    const config = join(directory, `${sandbox}.json`);
    writeFileSync(config, JSON.stringify({ sandbox }));
    const args = [
      CLI,
      "thumb",
      join(root, byKind.JPEG[0]),
      "-o",
      join(directory, "out.webp"),
      "--config",
      config,
    ];
    return async () => (await runNode(args, { env: { ...process.env, ...env } })).ms;
  };
  const command = await measureInterleaved(41, {
    off: createCommandBenchmark("off"),
    on: createCommandBenchmark("auto"),
    restart: createCommandBenchmark("auto", { PROOFSHEET_LANDLOCK_ABI: "7" }),
  });
  printTable("One `proofsheet thumb photo.jpg`, end to end", [
    {
      "Off, ms": command.off,
      "Added by the sandbox, ms": command.on - command.off,
      "Max, ms": 10,
      "Added with a restart, ms": command.restart - command.off,
    },
  ]);

  const { thumbnail } = await import("../../dist/index.js");
  const createCallBenchmark = (path, settings) => () =>
    measureMs(() => thumbnail(join(root, path), settings));
  const rows = [];
  for (const [Kind, paths] of Object.entries(byKind)) {
    const timings = [];
    for (const path of paths.slice(0, FILES_PER_KIND)) {
      const [off, on] = [createCallBenchmark(path, { sandbox: "off" }), createCallBenchmark(path)];
      // A job may leave work running, such as a prespawned FFmpeg, so each candidate follows each equally often.
      timings.push(await measureInterleaved(7, { off, on, onAgain: on, offAgain: off }));
    }
    const [off, on] = ["off", "on"].map((name) =>
      computeGeomean(timings.flatMap((timing) => [timing[name], timing[`${name}Again`]])),
    );
    rows.push({ Kind, "Off, ms": off, "Sandbox, ms": on, Ratio: on / off });
  }
  // These run last, because each new child evicts a warm one.
  for (const row of rows) {
    const timings = [];
    for (const path of byKind[row.Kind].slice(0, FILES_PER_KIND))
      timings.push(await createCallBenchmark(path, { isolateFiles: true })());
    row["`isolateFiles`, ms"] = computeGeomean(timings);
  }
  const overallRatio = computeGeomean(rows.map(({ Ratio }) => Ratio));
  printTable("Warm `thumbnail()`, with a max ratio of 1.03", [...rows, { Kind: "All", Ratio: overallRatio }]);
}
