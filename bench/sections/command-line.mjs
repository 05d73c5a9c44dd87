// `proofsheet thumb` and the library's thumbnail(), which start without a server.
import { join } from "node:path";
import { CLI, computeGeomean, measureInterleaved, measureMs, resolveRepoPath, runNode } from "../measure.mjs";

export default async function ({ getInputs, createTempDirectory, printTable }) {
  const { root, byKind } = await getInputs();
  const outputPath = join(createTempDirectory(), "out.webp");
  const measureCli = async (path) => (await runNode([CLI, "thumb", join(root, path), "-o", outputPath])).ms;
  const measureScript = async (path) =>
    (await runNode([resolveRepoPath("bench/baselines/thumbnail-one.mjs"), join(root, path), outputPath])).ms;

  const photoTimings = [];
  for (const path of byKind.JPEG)
    photoTimings.push(
      await measureInterleaved(5, {
        proofsheet: () => measureCli(path),
        baseline: () => measureScript(path),
      }),
    );
  const [proofsheet, baseline] = ["proofsheet", "baseline"].map((name) =>
    computeGeomean(photoTimings.map((timing) => timing[name])),
  );
  printTable("`proofsheet thumb photo.jpg`, end to end", [
    {
      "proofsheet, ms": proofsheet,
      "sharp script, ms": baseline,
      "Time ratio": proofsheet / baseline,
      "Max ratio": 1.4,
    },
  ]);

  const { thumbnail } = await import("../../dist/index.js");
  const rows = [];
  for (const [Kind, paths] of Object.entries(byKind)) {
    const timings = [];
    for (const path of paths.slice(0, 5)) {
      const createCallBenchmark = (options) => () => measureMs(() => thumbnail(join(root, path), options));
      const candidates = {
        cli: () => measureCli(path),
        library: createCallBenchmark(),
        dpr2: createCallBenchmark({ dpr: 2 }),
        preview: createCallBenchmark({ preview: true }),
      };
      timings.push(await measureInterleaved(3, candidates));
    }
    const getMeanMs = (name) => computeGeomean(timings.map((timing) => timing[name]));
    rows.push({
      Kind,
      "`thumb`, ms": getMeanMs("cli"),
      "`thumbnail()`, ms": getMeanMs("library"),
      "At dpr 2, ms": getMeanMs("dpr2"),
      "Preview, ms": getMeanMs("preview"),
    });
  }
  printTable("Without a server", rows);
}
