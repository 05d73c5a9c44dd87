import { spawn } from "node:child_process";
import { cpSync, existsSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { writeFiles } from "../support/files.js";
import { createPhoto, createPhotos, takeTreeSnapshot } from "../sync/trees.js";
import {
  createConfigSource,
  createEleventyProject,
  createExampleProject,
  ELEVENTY,
} from "./eleventy-project.js";

const PRIVATE_FILES = {
  "proofsheet.json": '{"deny": ["Private (1)"]}',
  "Private (1)/passport.pdf": "%PDF-1.4 passport",
  "Private (1)/diary.md": "diary",
  "a.xmp": "<x:xmpmeta>GPSLatitude</x:xmpmeta>",
  "a.jpg.json": '{"geoData": {}}',
  "a.jpg_original": "GPSLatitude",
};

const createConfig = (body, options = {}) =>
  createConfigSource(`config.setInputDirectory("src"); ${body};
    config.addPlugin(proofsheet, ${JSON.stringify({ originals: "src/originals", ...options })});`);

async function createProject(body, files = {}) {
  const project = createEleventyProject({
    "eleventy.config.mjs": createConfig(body),
    "src/index.md": "Home",
    "src/public.pdf": "%PDF-1.4 public",
    ...files,
  });
  writeFiles(join(project.cwd, "src/originals"), { ...PRIVATE_FILES, "a.jpg": await createPhoto(1) });
  return project;
}

/** The output paths, without renditions, the home page and public.pdf. */
const listUnexpectedPaths = (project) =>
  project.listOutputPaths().filter((path) => !/^(?:derived|index\.html$|public\.pdf$)/.test(path));

test.each([
  ["the originals directory", 'config.addPassthroughCopy("src/originals")'],
  ["a glob", 'config.addPassthroughCopy("src/**/*.{jpg,pdf,xmp,json,jpg_original}")'],
  ["an object", 'config.addPassthroughCopy({ "src/originals": "/", "src/originals/a.xmp": "b.txt" })'],
  ["a parent directory", 'config.addPassthroughCopy("src", { filter: (path) => path !== "index.md" })'],
  ["template formats", 'config.setTemplateFormats("md,jpg,pdf,xmp,jpg_original")'],
])("a passthrough copy of %s publishes no original, sidecar or denied file", async (_, body) => {
  const project = await createProject(body);
  await project.build();
  expect(listUnexpectedPaths(project)).toEqual([]);
  expect(project.listOutputPaths()).toContain("derived/a.jpg/full.webp");
});

test("a passthrough copy publishes no original when the build fails", async () => {
  const project = await createProject(
    `config.addPassthroughCopy("src/originals"); config.addTemplateFormats("xmp");
    config.addTransform("fail", () => new Promise((_, reject) => setTimeout(reject, 300, new Error("failed"))))`,
  );
  await expect(project.build()).rejects.toThrow("failed");
  expect(listUnexpectedPaths(project)).toEqual([]);
});

test("an html-relative copy and a copied symlink publish no sidecar", async () => {
  const project = await createProject(
    `config.addPassthroughCopy("**/*.xmp", { mode: "html-relative" }); config.addPassthroughCopy({ public: "/" })`,
    { "src/index.md": "[Sidecar](originals/a.xmp)", "public/public.pdf": "%PDF-1.4" },
  );
  symlinkSync("../src/originals", join(project.cwd, "public/link"));
  await project.build();
  expect(listUnexpectedPaths(project)).toEqual([]);
});

test("a passthrough copy publishes a web asset among the originals until it is denied", async () => {
  const project = await createProject('config.addPassthroughCopy("src/originals")', {
    "src/originals/trip/style.css": "a {}",
    "src/originals/trip/index.md": "Trip",
  });
  await project.build();
  expect(project.read("originals/trip/style.css")).toBe("a {}");
  expect(project.read("originals/trip/index.html")).toContain("Trip");
  writeFiles(project.cwd, { "src/originals/trip/proofsheet.json": '{"deny": ["style.css"]}' });
  await project.build();
  expect(project.listOutputPaths()).not.toContain("originals/trip/style.css");
});

test("a build removes the originals that an earlier build copied, and no other file", async () => {
  const project = await createProject("", { "_site/mine/a.xmp": PRIVATE_FILES["a.xmp"].toUpperCase() });
  const originals = join(project.cwd, "src/originals");
  cpSync(originals, join(project.cwd, "_site/old"), { recursive: true });
  symlinkSync(originals, join(project.cwd, "_site/link"));
  const before = takeTreeSnapshot(originals);
  await project.build();
  expect(listUnexpectedPaths(project)).toEqual(["mine", "mine/a.xmp"]);
  expect(takeTreeSnapshot(originals)).toEqual(before);
});

test("a build into the project directory removes no source file", async () => {
  const project = await createProject("", { "src/logo.jpg": await createPhoto(1) });
  await project.build("--output=.");
  for (const path of ["src/logo.jpg", "src/originals/a.jpg", "derived/a.jpg/full.webp"])
    expect(existsSync(join(project.cwd, path)), path).toBe(true);
});

test.each(['"src/originals"', '{ src: "/" }', '"src/**/*.{xmp,pdf}"'])(
  "the development server serves no sidecar or denied file from a passthrough copy of %s",
  async (argument) => {
    const { options } = await createProject(
      `config.setServerPassthroughCopyBehavior("passthrough"); config.addPassthroughCopy(${argument})`,
    );
    const eleventy = spawn(process.execPath, [ELEVENTY, "--serve", "--port=0"], options);
    onTestFinished(() => eleventy.kill("SIGKILL"));
    let log = "";
    for (const stream of [eleventy.stdout, eleventy.stderr]) stream.on("data", (text) => (log += text));
    await vi.waitFor(() => expect(log).toContain("Server at"), 40_000);
    const [, port] = /Server at http:\/\/localhost:(\d+)/.exec(log);
    const getStatus = async (path) => (await fetch(`http://127.0.0.1:${port}/${path}`)).status;
    expect(await getStatus("derived/a.jpg/full.webp")).toBe(200);
    for (const path of ["a.jpg", ...Object.keys(PRIVATE_FILES)])
      expect(await getStatus(`originals/${path}`), path).toBe(404);
  },
);

test("a change of urlPath removes the renditions under the old path, but not another derived tree", async () => {
  const project = await createProject('config.addPassthroughCopy("derived/**/*.webp")');
  await project.build();
  cpSync(join(project.cwd, "derived"), join(project.cwd, "_site/other"), { recursive: true });
  writeFiles(project.cwd, {
    "eleventy.config.mjs": createConfig('config.addPassthroughCopy("derived/**/*.webp")', {
      urlPath: "/new",
    }),
  });
  await project.build();
  expect(
    project
      .listOutputPaths()
      .filter((path) => path.endsWith("full.webp"))
      .sort(),
  ).toEqual(["new/a.jpg/full.webp", "other/a.jpg/full.webp"]);
});

test("two instances of the plug-in keep each other's renditions", async () => {
  const project = await createProject(
    'config.addPlugin(proofsheet, { originals: "more", derived: "more-derived", urlPath: "/more" })',
    await createPhotos("more/b.jpg"),
  );
  await project.build();
  await project.build();
  expect(project.listOutputPaths()).toEqual(
    expect.arrayContaining(["more/b.jpg/full.webp", "derived/a.jpg/full.webp"]),
  );
});

test("a failed build removes the page that shows a denied photo", async () => {
  const project = await createProject("", { "src/post.md": "![](originals/a.jpg)" });
  await project.build();
  writeFiles(project.cwd, { "src/originals/proofsheet.json": '{"deny": ["a.jpg", "Private (1)"]}' });
  await expect(project.build()).rejects.toThrow("denied by the policy");
  expect(listUnexpectedPaths(project)).toEqual([]);
});

test("the example removes the page, file names and placeholders of a denied album", async () => {
  const project = createExampleProject();
  rmSync(join(project.cwd, "originals/coast/the tide.mp4"));
  rmSync(join(project.cwd, "posts"), { recursive: true });
  await project.build("--pathprefix=/blog/");
  expect(project.read("albums/hills/index.html")).toContain("mist.jpg");
  writeFiles(project.cwd, { "originals/proofsheet.json": '{"deny": ["hills"]}' });
  await project.build();
  expect(project.listOutputPaths().join()).not.toContain("hills");
  expect(project.read("index.html")).not.toContain("hills");
  expect(project.read("albums/coast/index.html")).toContain("dusk.jpg");
});
