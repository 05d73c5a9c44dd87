import { spawn } from "node:child_process";
import { mkdirSync, renameSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { writeFiles } from "../support/files.js";
import { createNumberedNames, createPhotos, listNames, takeTreeSnapshot } from "../sync/trees.js";
import {
  createConfigSource,
  createEleventyProject,
  createExampleProject,
  ELEVENTY,
} from "./eleventy-project.js";

const createConfig = (options = {}) =>
  createConfigSource(`config.addPlugin(proofsheet, ${JSON.stringify(options)});`);

async function buildProject(...paths) {
  const project = createEleventyProject({
    ...(await createPhotos(...paths.map((path) => `originals/${path}`))),
    "eleventy.config.mjs": createConfig(),
    "index.njk": "{% for album in proofsheet.albums %}[{{ album.path }}]{% endfor %}",
  });
  await project.build();
  return project;
}

test("the example builds after its sample photos are replaced", async () => {
  const project = createExampleProject();
  await project.build();
  rmSync(join(project.cwd, "originals"), { recursive: true });
  writeFiles(project.cwd, await createPhotos("originals/mine/a.jpg"));
  const { stderr } = await project.build();
  expect(stderr).not.toContain("--force");
  expect(project.listOutputPaths().join()).not.toMatch(/coast|hills/);
  expect(project.tags("albums/mine/index.html", "img")[0].src).toContain("/derived/mine/a.jpg/");
});

test("the example gives each album its own page when slugs are equal or empty", async () => {
  const project = createExampleProject();
  for (const name of ["originals", "posts"]) rmSync(join(project.cwd, name), { recursive: true });
  const albums = ["東京", "京都", "a b", "a-b", "a/b", "🌊", "50% #1?", "caf\u00e9", "cafe\u0301", "."];
  albums.push(`${"長".repeat(80)}/${"長".repeat(80)}`);
  writeFiles(project.cwd, await createPhotos(...albums.map((album) => `originals/${album}/x.jpg`)));
  await project.build();
  const links = project.tags("index.html", "a").filter(({ href }) => href.startsWith("/albums/"));
  const sources = links.map(({ href }) => project.tags(`${decodeURI(href)}index.html`, "img")[0].src);
  expect(sources.map((src) => decodeURIComponent(src.split("/x.jpg")[0])).sort()).toEqual(
    albums.map((album) => join("/derived", album)).sort(),
  );
  expect(project.listOutputPaths()).toEqual(expect.arrayContaining(["albums/東京", "albums/a-b"]));
});

test("a build omits a large deleted album, and keeps its renditions until force is set", async () => {
  const project = await buildProject(...createNumberedNames(6, "large/"), "small/a.jpg");
  rmSync(join(project.cwd, "originals/large"), { recursive: true });
  const { stderr } = await project.build();
  expect(stderr).toContain("force: true");
  expect(stderr).not.toContain("--force");
  await project.build();
  expect(project.read("index.html")).toBe("[small]");
  expect(project.listOutputPaths().join()).not.toContain("large");
  expect(listNames(join(project.cwd, "derived"))).toEqual(["large", "small"]);
  writeFiles(project.cwd, { "eleventy.config.mjs": createConfig({ force: true }) });
  expect((await project.build()).stderr).toBe("");
  expect(listNames(join(project.cwd, "derived"))).toEqual(["small"]);
});

test("a build omits an emptied album, and keeps an album whose disk is unmounted", async () => {
  const project = await buildProject(...createNumberedNames(3, "emptied/"), "nas/a.jpg", "other/a.jpg");
  for (const path of [...createNumberedNames(3, "emptied/"), "nas/a.jpg"])
    rmSync(join(project.cwd, "originals", path));
  utimesSync(join(project.cwd, "originals/nas"), 1e9, 1e9);
  const { stderr } = await project.build();
  expect(stderr).not.toContain("--force");
  expect(project.read("index.html")).toBe("[nas][other]");
});

test("a build with unmounted originals fails and changes neither the site nor the derived tree", async () => {
  const { cwd, build } = await buildProject("a.jpg", "b.jpg");
  const takeSnapshots = () => ["_site", "derived"].map((name) => takeTreeSnapshot(join(cwd, name)));
  const before = takeSnapshots();
  renameSync(join(cwd, "originals"), join(cwd, "disk"));
  mkdirSync(join(cwd, "originals"));
  const { stderr } = await build().catch((error) => error);
  expect(stderr).toMatch(/Problem writing.*mounted.*force: true/s);
  expect(stderr).not.toContain("--force");
  expect(takeSnapshots()).toEqual(before);
});

test("a build with empty originals does not republish a deleted album", async () => {
  const project = await buildProject(...createNumberedNames(6, "large/"), "small/a.jpg");
  rmSync(join(project.cwd, "originals/large"), { recursive: true });
  await project.build();
  rmSync(join(project.cwd, "originals/small"), { recursive: true });
  await expect(project.build()).rejects.toThrow("mounted");
  expect(listNames(join(project.cwd, "_site/derived"))).toEqual(["small"]);
});

test("a tag finds an original whose name mixes a percent sign, escapes and non-ASCII text", async () => {
  const project = createEleventyProject({
    ...(await createPhotos("originals/100% 東京.jpg")),
    "eleventy.config.mjs": createConfig(),
    "index.html": '<img src="/originals/100%%20東京.jpg">',
  });
  await project.build();
  expect(decodeURI(project.tags("index.html", "img")[0].src)).toContain("/derived/100% 東京.jpg/");
});

test("--watch rewrites an album's page after one photo is deleted, and removes it after the last", async () => {
  const project = createExampleProject();
  for (const name of ["originals", "posts"]) rmSync(join(project.cwd, name), { recursive: true });
  writeFiles(
    project.cwd,
    await createPhotos("originals/one/a.jpg", "originals/one/b.jpg", "originals/two/c.jpg"),
  );
  const eleventy = spawn(process.execPath, [ELEVENTY, "--watch", "--incremental"], project.options);
  onTestFinished(() => eleventy.kill("SIGKILL"));
  let log = "";
  for (const stream of [eleventy.stdout, eleventy.stderr]) stream.on("data", (text) => (log += text));
  const waitForBuild = (count) =>
    vi.waitFor(() => expect(log.split("Watching").length).toBeGreaterThan(count), 40_000);
  await waitForBuild(1);
  rmSync(join(project.cwd, "originals/one/a.jpg"));
  await waitForBuild(2);
  expect(project.tags("albums/one/index.html", "img")).toHaveLength(1);
  rmSync(join(project.cwd, "originals/one"), { recursive: true });
  await waitForBuild(3);
  expect(project.listOutputPaths().join()).not.toContain("one");
});
