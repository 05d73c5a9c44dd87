import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import express from "express";
import { expect, onTestFinished, test, vi } from "vitest";
import { launchChromium } from "../../scripts/chromium.mjs";
import { getSamplePath, writeFiles } from "../support/files.js";
import { decodePixels, expectColor } from "../support/images.js";
import { createPhoto, createPhotos } from "../sync/trees.js";
import {
  createConfigSource,
  createEleventyProject,
  createExampleProject,
  ELEVENTY,
} from "./eleventy-project.js";

test("the example builds under a path prefix, and Chromium picks the width and type", async () => {
  const { cwd, build } = createExampleProject();
  await build("--pathprefix=/blog/");
  const server = express()
    .use("/blog", express.static(join(cwd, "_site")))
    .listen(0, "127.0.0.1");
  onTestFinished(() => server.close());
  await once(server, "listening");
  const browser = await launchChromium();
  onTestFinished(() => browser.close());
  const openPage = async (path, width, deviceScaleFactor = 1) => {
    const page = await browser.newPage({ viewport: { width, height: 900 }, deviceScaleFactor });
    await page.goto(`http://127.0.0.1:${server.address().port}/blog/${path}`);
    const displayedFiles = await page.evaluate(() =>
      Promise.all(
        [...document.images].map((image) =>
          image.decode().then(() => /derived\/([^?]+)/.exec(image.currentSrc)[1]),
        ),
      ),
    );
    return { page, displayedFiles };
  };

  const post = "posts/a-day-at-the-coast/";
  expect((await openPage(post, 390)).displayedFiles).toEqual(["coast/sunrise.jpg/400.avif"]);
  expect((await openPage(post, 1200, 2)).displayedFiles).toEqual(["coast/sunrise.jpg/1600.avif"]);
  const { page, displayedFiles } = await openPage(post, 1200);
  expect(displayedFiles).toEqual(["coast/sunrise.jpg/800.avif"]);
  expectColor((await decodePixels(await page.locator("img").screenshot())).at(0.5, 0.95), [20, 40, 80]);
  expect(await page.locator("video").evaluate((player) => player.play().then(() => player.videoWidth))).toBe(
    600,
  );

  expect((await openPage("", 1200)).displayedFiles).toEqual([
    "coast/sunrise.jpg/400.avif",
    "hills/mist.jpg/400.avif",
  ]);
  const album = await openPage("albums/coast/", 1200);
  expect(album.displayedFiles).toEqual(["coast/sunrise.jpg/400.avif", "coast/dusk.jpg/400.avif"]);
  await album.page.getByAltText("The last light").click();
  await album.page.waitForURL(/\/blog\/derived\/coast\/dusk.jpg\/1600.webp/);
});

test("the plug-in preserves authored attributes, supports any file name, and publishes no original", async () => {
  const names = ["50% off.jpg", "a%20b.jpg", "R&D #1?.jpg", "cafe\u0301.jpg"];
  const project = createEleventyProject({
    ...(await createPhotos(
      ...names.map((name) => `src/photos/${name}`),
      "src/photos/private/x.jpg",
      "src/logo.jpg",
    )),
    "src/photos/proofsheet.json": '{"deny": ["private"]}',
    "src/photos/b.mov": readFileSync(getSamplePath("clip.mp4")),
    "eleventy.config.mjs": createConfigSource(`config.setInputDirectory("src");
      config.addPassthroughCopy("src/**/*.jpg");
      config.addPlugin(HtmlBasePlugin);
      config.addPlugin(proofsheet, { originals: "src/photos", urlPath: "/my media" });`),
    "src/posts/a.md": `![1 < 2 & "3"](<../photos/50% off.jpg> "Title") ![](/photos/a%2520b.jpg) ![](/photos/caf\u00e9.jpg)

<IMG SRC='/photos/R&amp;D #1?.jpg' class="wide" width=200 loading=eager data-x='"&amp;amp;' style="margin:0">
<img src="{{ '/photos/50%25%20off.jpg' | url }}"> <img src="/logo.jpg"> <img src="https://example.com/photos/a.jpg">
<picture><source media="(max-width: 9em)" srcset="/photos/a%2520b.jpg"><img src="/photos/caf\u00e9.jpg"></picture>
<video autoplay muted poster="/logo.jpg"><source src="/photos/b.mov"><track src="/b.vtt"></video>
<video src="/photos/b.mov" class="clip"></video>
<!-- <img src="/photos/gone.jpg"> --><script>'<img src="/photos/gone.jpg">'</script>

\`<img src="/photos/gone.jpg">\``,
    "src/feed.njk": `---\npermalink: feed.xml\n---
      {% for post in collections.all %}{% if post.url == "/posts/a/" %}{{ post.content | renderTransforms(post.data.page, "https://example.com/") | safe }}{% endif %}{% endfor %}`,
  });
  await project.build("--pathprefix=/blog/");
  const findTags = (name) => project.tags("posts/a/index.html", name);
  const getUrlPath = (url) => decodeURIComponent(url.split("?")[0]);
  const getSitePath = (name, file = "full.webp") => `/blog/my media/${name}/${file}`;
  expect(findTags("img").map(({ src }) => getUrlPath(src))).toEqual([
    ...[0, 1, 3, 2, 0].map((index) => getSitePath(names[index])),
    ...["/blog/logo.jpg", "https://example.com/photos/a.jpg", getSitePath(names[3])],
  ]);
  expect(findTags("img")[0]).toMatchObject({
    alt: '1 < 2 & "3"',
    title: "Title",
    loading: "lazy",
    width: "400",
  });
  expect(findTags("img")[3]).toMatchObject({
    class: "wide",
    width: "200",
    height: "50",
    loading: "eager",
    "data-x": '"&amp;',
  });
  expect(findTags("img")[3].style).toMatch(/^background:.*;margin:0$/);
  expect(findTags("source")[0]).toMatchObject({ media: "(max-width: 9em)", type: "image/webp" });
  expect(
    findTags("source")
      .slice(1)
      .map(({ src }) => getUrlPath(src)),
  ).toEqual(Array(2).fill(getSitePath("b.mov", "720.mp4")));
  const [autoplayVideo, clip] = findTags("video");
  expect(autoplayVideo).toMatchObject({ autoplay: "", muted: "", poster: "/blog/logo.jpg" });
  expect(autoplayVideo).not.toHaveProperty("controls");
  expect(clip).toMatchObject({ class: "clip", controls: "", style: expect.stringContaining('url("data:') });
  expect(getUrlPath(clip.poster)).toBe(getSitePath("b.mov", "poster.webp"));
  expect(findTags("track")).toEqual([{ src: "/blog/b.vtt" }]);
  expect(project.tags("feed.xml", "img")[0].src).toMatch(
    /^https:\/\/example.com\/blog\/my%20media\/50%25%20off/,
  );

  for (const name of names) expect(project.listOutputPaths()).toContain(`my media/${name}/full.webp`);
  expect(project.listOutputPaths()).toContain("logo.jpg");
  expect(project.listOutputPaths().filter((path) => /^photos|private/.test(path))).toEqual([]);
});

test("a denied or missing original fails the build with the cause, and is removed from the site", async () => {
  const project = createEleventyProject({
    ...(await createPhotos("originals/a.jpg", "originals/family/b.jpg")),
    "eleventy.config.cjs": 'module.exports = (config) => config.addPlugin(require("proofsheet/eleventy"));',
    "index.md": "![](originals/family/b.jpg)",
  });
  await project.build();
  expect(project.listOutputPaths()).toContain("derived/family/b.jpg/full.webp");
  writeFiles(project.cwd, {
    "originals/proofsheet.json": '{"deny": ["family"]}',
    "_site/derived/own/400.webp": "mine",
  });
  await expect(project.build()).rejects.toThrow(
    /index\.md.*"family\/b.jpg" has no renditions: denied by the policy/s,
  );
  expect(project.listOutputPaths().join()).not.toContain("family");
  expect(project.read("derived/own/400.webp")).toBe("mine");
  writeFiles(project.cwd, { "index.md": "![](originals/c.jpg)" });
  await expect(project.build()).rejects.toThrow('"c.jpg" has no renditions: there is no such file');
});

test("--serve detects added, changed and deleted originals that Git ignores, and exits on SIGINT", async () => {
  const { cwd, options, tags } = createEleventyProject({
    ...(await createPhotos("originals/a.jpg")),
    ".gitignore": "originals\nderived\nnode_modules\n",
    "eleventy.config.mjs": createConfigSource("config.addPlugin(proofsheet);"),
    "index.njk": '{% for item in proofsheet.albums[0].items %}<img src="{{ item.src }}">{% endfor %}',
  });
  const eleventy = spawn(process.execPath, [ELEVENTY, "--serve", "--incremental", "--port=0"], options);
  onTestFinished(() => eleventy.kill("SIGKILL"));
  let log = "";
  for (const stream of [eleventy.stdout, eleventy.stderr]) stream.on("data", (text) => (log += text));
  const waitUntil = (check) => vi.waitFor(check, 20_000);
  const getWidths = () => tags("index.html", "img").map(({ width }) => width);
  await waitUntil(() => expect(log).toContain("Server at"));
  expect(getWidths()).toEqual(["400"]);
  writeFiles(cwd, {
    "originals/b.jpg": await createPhoto(2, 300),
    "originals/a.jpg": await createPhoto(3, 200),
  });
  await waitUntil(() => expect(getWidths()).toEqual(["200", "300"]));
  rmSync(join(cwd, "originals/a.jpg"));
  await waitUntil(() => expect(getWidths()).toEqual(["300"]));
  expect(existsSync(join(cwd, "_site/derived/a.jpg"))).toBe(false);
  const [, port] = /Server at http:\/\/localhost:(\d+)/.exec(log);
  const response = await fetch(`http://127.0.0.1:${port}${tags("index.html", "img")[0].src}`);
  expect((await decodePixels(await response.arrayBuffer())).width).toBe(300);
  eleventy.kill("SIGINT");
  await once(eleventy, "exit");
});
