// Draws docs/performance.svg from the last run's results: node bench/chart.mjs
import { readFileSync, writeFileSync } from "node:fs";
import { resolveRepoPath } from "./measure.mjs";

const readResultRows = (section) =>
  JSON.parse(readFileSync(resolveRepoPath(`bench/results/${section}.json`))).tables.flatMap(
    ({ rows }) => rows,
  );
const bars = [
  ...readResultRows("first-screen").map((row) => [`First screen: ${row.Photos}`, row.Speedup, row.Target]),
  ...readResultRows("batch").map((row) => [`thumb on ${row.Files}`, row.Speedup, row.Target]),
  ...readResultRows("thumbnails").map((row) => [`${row.Kind} thumbnail`, row.Speedup, row.Target]),
  ...readResultRows("mixed-formats").map((row) => [
    `Ten mixed formats, ${row.Start?.toLowerCase()}`,
    row.Speedup,
    row.Target,
  ]),
  ...readResultRows("ladders").map((row) => [
    `Ladders of ${row.Photos?.replace(/^\d+ /, "")}`,
    row.Speedup,
    row.Target,
  ]),
  ...readResultRows("video").map((row) => [
    row.Target > 2 ? "Web video, copied" : "Web video, encoded",
    row.Speedup,
    row.Target,
  ]),
]
  .filter(([, ratio, target]) => ratio && target)
  .sort(([, a], [, b]) => b - a);

const [AXIS_X, PIXELS_PER_DOUBLING, CHART_TOP, ROW_HEIGHT] = [360, 66, 56, 22];
const height = CHART_TOP + bars.length * ROW_HEIGHT + 28;
const computeX = (ratio) => (AXIS_X + PIXELS_PER_DOUBLING * Math.log2(ratio)).toFixed(1);
const renderText = (left, top, content, anchor = "start") =>
  `<text x="${left}" y="${top}" text-anchor="${anchor}">${content}</text>`;

const parts = [
  `<rect width="760" height="${height}" fill="#fff"/>`,
  `<g font-weight="bold" font-size="15">${renderText(16, 24, "Speedup over the baseline")}</g>`,
  renderText(16, 42, "A black mark is the target; an orange bar is below it."),
  ...[1, 2, 4, 8, 16, 32].flatMap((ratio) => [
    `<path d="M${computeX(ratio)} ${CHART_TOP}V${height - 24}" stroke="#dde"/>`,
    renderText(computeX(ratio), height - 10, `${ratio}x`, "middle"),
  ]),
  ...bars.flatMap(([label, ratio, target], index) => {
    const top = CHART_TOP + index * ROW_HEIGHT;
    return [
      renderText(AXIS_X - 24, top + 15, label, "end"),
      `<path d="M${computeX(1)} ${top + 11}H${computeX(ratio)}" stroke-width="14" stroke="${ratio >= target ? "#2f6fed" : "#e8912d"}"/>`,
      `<path d="M${computeX(target)} ${top + 2}v18" stroke-width="2" stroke="#111"/>`,
      renderText(Number(computeX(Math.max(ratio, target))) + 6, top + 15, ratio.toPrecision(3)),
    ];
  }),
];
const style = 'font-family="sans-serif" font-size="12" fill="#223"';
writeFileSync(
  resolveRepoPath("docs/performance.svg"),
  `<svg xmlns="http://www.w3.org/2000/svg" width="760" height="${height}" ${style}>\n${parts.join("\n")}\n</svg>\n`,
);
