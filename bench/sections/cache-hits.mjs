// Benchmarks cached thumbnails per second, including the policy check, against a minimal Node server that sends the
// same bytes.
import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import {
  measureInterleaved,
  resolveRepoPath,
  runCommand,
  startProofsheetServer,
  startServer,
} from "../measure.mjs";

export default async function ({ getInputs, createTempDirectory, printTable }) {
  const { root, byKind } = await getInputs();
  writeFileSync(join(root, "proofsheet.json"), JSON.stringify({ deny: ["private", "*.secret"] }));
  const paths = { Photo: byKind.JPEG[0], Directory: dirname(byKind.JPEG[0]), "HTML page": byKind.HTML[0] };
  const proofsheetServer = await startProofsheetServer(root, createTempDirectory());
  const thumbnailPath = join(createTempDirectory(), "photo.webp");
  writeFileSync(thumbnailPath, (await proofsheetServer.thumbnail(paths.Photo)).body);
  const baselineServer = await startServer([
    resolveRepoPath("bench/baselines/minimal-server.mjs"),
    thumbnailPath,
  ]);

  const candidates = { "Minimal server": () => measureRequestsPerSecond(baselineServer.base) };
  for (const [name, path] of Object.entries(paths)) {
    await proofsheetServer.thumbnail(path);
    candidates[name] = () => measureRequestsPerSecond(proofsheetServer.url("thumbnail", { path }));
  }
  const rates = await measureInterleaved(3, candidates);
  await Promise.all([proofsheetServer.stop(), baselineServer.stop()]);
  printTable(
    "Cached responses",
    Object.entries(rates).map(([responseKind, rate]) => ({
      Response: responseKind,
      "Requests/s": rate,
      "Rate relative to minimal server, %": (100 * rate) / rates["Minimal server"],
      "Cost relative to a photo": rates.Photo / rate,
    })),
  );
}

async function measureRequestsPerSecond(url) {
  const report = String((await runCommand("wrk", ["-t1", "-c32", "-d3s", url])).stdout);
  if (/Non-2xx|Socket errors/.test(report)) throw new Error(report);
  return Number(/Requests\/sec:\s*([\d.]+)/.exec(report)[1]);
}
