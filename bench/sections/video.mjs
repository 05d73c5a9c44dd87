// Benchmarks both presets through `sync` against one FFmpeg run per preset with the same settings.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { copyFile } from "../inputs.mjs";
import { CLI, computeGeomean, measureMs, resolveRepoPath, runCommand, runNode } from "../measure.mjs";

// The standard FFmpeg tone-mapping filter chain, applied after scaling.
const TONE_MAP =
  "zscale=t=linear:npl=203,format=gbrpf32le,zscale=p=bt709,tonemap=mobius:desat=0,zscale=t=bt709:m=bt709:r=tv";
const LOOPED_SECONDS = 6;

export default async function ({ getInputs, createTempDirectory, printTable }) {
  const { root, byKind } = await getInputs();
  const settings = await loadEncoderSettings(createTempDirectory());
  const runSync = async (file) => {
    const [originals, derived] = [createTempDirectory(), createTempDirectory()];
    copyFile(file, join(originals, "video"));
    const { ms } = await runNode([CLI, "sync", originals, derived]);
    return { ms, directory: join(derived, "video") };
  };
  const measureBoth = async (file) => {
    const { ms, directory } = await runSync(file);
    const manifest = JSON.parse(readFileSync(join(directory, "manifest.json")));
    const baseline = await measureMs(() =>
      encodePresetsSeparately(file, manifest, settings, createTempDirectory()),
    );
    return { proofsheet: ms, baseline, directory };
  };

  // Test clips last 1 to 2 s, where startup would dominate, so each is looped to `LOOPED_SECONDS`.
  const rows = [];
  let compliantVideoPath;
  for (const path of byKind.Video ?? []) {
    const { width, height } = await probeVideoStream(join(root, path));
    if (Math.min(width, height) <= 720) continue;
    const looped = join(createTempDirectory(), "looped.mov");
    await runCommand("ffmpeg", [
      "-stream_loop",
      "-1",
      "-i",
      join(root, path),
      "-t",
      `${LOOPED_SECONDS}`,
      "-map",
      "0:v:0",
      "-map",
      "0:a:0?",
      "-c",
      "copy",
      looped,
    ]);
    const { proofsheet, baseline, directory } = await measureBoth(looped);
    rows.push({
      Video: `${path}, ${width}x${height}`,
      "proofsheet, s": proofsheet / 1000,
      "Separate runs, s": baseline / 1000,
      Speedup: baseline / proofsheet,
    });
    compliantVideoPath ??= join(directory, "720.mp4");
  }
  if (!compliantVideoPath) return;
  rows.push({
    Video: "Geometric mean",
    Speedup: computeGeomean(rows.map((row) => row.Speedup)),
    Target: 1.3,
  });

  const oneMinutePath = join(createTempDirectory(), "minute.mp4");
  await runCommand("ffmpeg", ["-stream_loop", "9", "-i", compliantVideoPath, "-c", "copy", oneMinutePath]);
  const { proofsheet, baseline } = await measureBoth(oneMinutePath);
  rows.push({
    Video: "A one-minute video that already meets web-720",
    "proofsheet, s": proofsheet / 1000,
    "Separate runs, s": baseline / 1000,
    Speedup: baseline / proofsheet,
    Target: 10,
  });
  printTable("Video presets, end to end", rows);
}

/** Loads the product's presets and encoder arguments, so that the baseline's settings cannot diverge. */
async function loadEncoderSettings(directory) {
  const contents =
    'export * from "./src/sync/manifest/presets.ts"; export * from "./src/engines/ffmpeg/encoding.ts";';
  const outfile = join(directory, "settings.mjs");
  await build({
    stdin: { contents, resolveDir: resolveRepoPath(".") },
    bundle: true,
    format: "esm",
    outfile,
  });
  return import(outfile);
}

async function probeVideoStream(file) {
  const { stdout } = await runCommand("ffprobe", [
    "-select_streams",
    "v:0",
    "-show_streams",
    "-of",
    "json",
    file,
  ]);
  return JSON.parse(stdout).streams[0];
}

async function encodePresetsSeparately(file, manifest, settings, directory) {
  const { field_order: fields = "", color_transfer: transfer } = await probeVideoStream(file);
  for (const preset of settings.selectVideoPresets(manifest)) {
    const filters = [
      // One frame per field, as proofsheet does.
      /^(tt|bb|tb|bt)$/.test(fields) && "bwdif=send_field",
      `scale=${preset.width}:${preset.height}`,
      ["smpte2084", "arib-std-b67"].includes(transfer) && TONE_MAP,
    ];
    await runCommand("ffmpeg", [
      ...["-i", file, "-vf", filters.filter(Boolean).join(",")],
      ...settings.buildVideoEncoderArguments(preset, manifest.duration),
      ...[
        ...settings.buildAudioEncoderArguments(preset),
        "-ac",
        "2",
        ...settings.mp4Arguments,
        join(directory, preset.file),
      ],
    ]);
  }
}
