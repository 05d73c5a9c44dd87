// Runs every js and sh example in the documentation, in page order.
import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory, getSamplePath, repoRoot, writeFiles } from "../support/files.js";
import { expectQuadrants } from "../support/images.js";

/** Returns the stdout of each example. An example whose first comment is a file name is saved under that name. */
function runExamples(pages, directory) {
  mkdirSync(join(directory, "node_modules"));
  symlinkSync(repoRoot, join(directory, "node_modules/proofsheet"));
  symlinkSync(join(repoRoot, "node_modules/marked"), join(directory, "node_modules/marked"));
  const env = { ...process.env, NODE: process.execPath, XDG_CACHE_HOME: createTempDirectory() };
  const text = pages.map((page) => readFileSync(join(repoRoot, page), "utf8")).join("");
  return [...text.matchAll(/^```(js|sh)\n(.*?)^```/gms)].flatMap(([, language, code]) => {
    const name = /^\/\/ (\S+\.mjs)\n/.exec(code)?.[1];
    writeFiles(directory, { [name ?? "example.mjs"]: code });
    // A server does not exit, so guides.test.js runs those examples.
    if (name || code.startsWith("proofsheet serve")) return [];
    const script = language === "js" ? '"$NODE" example.mjs' : code;
    const command = `proofsheet() { "$NODE" node_modules/proofsheet/dist/cli.js "$@"; }\n${script}`;
    const { status, stdout, stderr } = spawnSync("sh", ["-ec", command], {
      cwd: directory,
      env,
      encoding: "utf8",
    });
    expect({ status, stderr }, code).toEqual({ status: 0, stderr: "" });
    return stdout;
  });
}

function createSampleDirectory() {
  const directory = createTempDirectory();
  for (const name of ["photo.heic", "letter.docx", "notes.txt"])
    cpSync(getSamplePath(name), join(directory, "files", name));
  cpSync(getSamplePath("photo.heic"), join(directory, "originals/trip/a.heic"));
  cpSync(getSamplePath("clip.mp4"), join(directory, "originals/trip/b.mov"));
  return directory;
}

test("the examples in docs/site.md print the expected output", () => {
  expect(runExamples(["docs/site.md"], createSampleDirectory())).toEqual([
    expect.stringContaining("2 built"),
    expect.stringContaining("1 built"),
    expect.stringContaining("0 failed"),
    expect.stringMatching(/^<picture>.*\/media\/trip\/a.heic\/400.avif.*\n<video .*720.mp4/),
    expect.stringMatching(/^trip: 2\n<picture><source .*\n<video /),
    expect.stringMatching(/^<p><picture>.*alt="The harbour"/),
    expect.stringContaining("data:image/png"),
    expect.stringContaining("0 built, 2 unchanged"),
    "",
  ]);
});

test("the examples in docs/derived-tree.md print the expected output", () => {
  expect(runExamples(["docs/derived-tree.md"], createSampleDirectory())).toEqual([
    expect.stringMatching(/^built trip\/a.heic.*^2 built, 0 failed$/ms),
    "0 built\n",
  ]);
});

test("the examples in docs/library.md print the expected output", async () => {
  const directory = createSampleDirectory();
  expect(runExamples(["docs/library.md"], directory)).toEqual([
    expect.stringMatching(/^heic \d+ \d+\n$/),
    "table\n",
    "200 image/webp\nmemory\n",
    "swatch\n",
  ]);
  await expectQuadrants(join(directory, "photo.webp"));
});

test("the examples in docs/pictures.md print the expected output", () => {
  expect(runExamples(["docs/pictures.md"], createSampleDirectory())).toEqual([
    "image/jpeg 1200 630\n",
    expect.stringContaining("card.jpg (1200x630)"),
    "webp 48, png 32\n",
  ]);
});

test("the examples in docs/command-line.md print the expected output", () => {
  expect(runExamples(["docs/command-line.md"], createSampleDirectory())).toEqual([
    expect.stringContaining("thumbnails/letter.docx.webp"),
    expect.stringContaining("3 made"),
  ]);
});

test("the examples in README.md print the expected output", async () => {
  const directory = createSampleDirectory();
  expect(runExamples(["README.md"], directory)).toEqual(["office 1\n", expect.stringContaining("2 built")]);
  await expectQuadrants(join(directory, "photo.jpg"));
});

test("the examples in docs/previews.md and docs/browsing.md print the expected output", async () => {
  const directory = createSampleDirectory();
  expect(runExamples(["docs/previews.md", "docs/browsing.md"], directory)).toEqual([
    "photo.heic: 400x300\nmissing.pdf: not-found\n",
    expect.stringContaining("3 made"),
  ]);
  await expectQuadrants(join(directory, "photo.heic.webp"));
});

test("the examples in docs/facts.md print the expected output", () => {
  expect(runExamples(["docs/facts.md"], createSampleDirectory())).toEqual([
    "image/heic 640 480 undefined\n",
    expect.stringMatching(/format +heic.*text\/plain.*"width": 640/s),
  ]);
});

test("the examples in docs/storage.md print the expected output", () => {
  expect(runExamples(["docs/storage.md"], createSampleDirectory())).toEqual(["heic folder\n"]);
});
