import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { createService, inspect, thumbnail } from "../../dist/index.js";
import { createConfigFlags, runCli } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";

const PHOTO = getSamplePath("photo.jpg");
const HTTPS_URL = "https://user:password@files.invalid/a";
const toFileUrl = (path) => pathToFileURL(path).href;

test.each([
  ["cacheDir", () => ["warm", ".", "--cache-dir", "s3://bucket/cache"]],
  ["cacheDir", () => ["warm", ".", ...createConfigFlags({ cacheDir: "gs://bucket/cache" })]],
  ["programs.ffmpeg", () => ["info", PHOTO, ...createConfigFlags({ programs: { ffmpeg: HTTPS_URL } })]],
  ["formats", () => ["info", PHOTO, ...createConfigFlags({ formats: [HTTPS_URL] })]],
  ["--config", () => ["info", PHOTO, "--config", HTTPS_URL]],
  ["--output", () => ["thumb", PHOTO, "-o", "s3://bucket/a.webp"]],
  ["--out-dir", () => ["thumb", PHOTO, "--out-dir", "s3://bucket/out"]],
  ["--root", () => ["info", "a.jpg", "--root", HTTPS_URL]],
  ["the input", () => ["thumb", HTTPS_URL, "--out-dir", "out"]],
  ["root", () => ["serve", HTTPS_URL, "--port", "0"]],
  ["root", () => ["warm", "gs://bucket"]],
  [
    "--derived",
    () => ["worker", "--redis", "redis://127.0.0.1:1", "--originals", "missing", "--derived", "gs://bucket"],
  ],
])("the CLI rejects a URL for %s and creates nothing (%#)", async (parameterName, getArgs) => {
  const cwd = createTempDirectory();
  const { status, stderr } = await runCli(getArgs(), { cwd, env: { XDG_CACHE_HOME: createTempDirectory() } });
  expect([status, readdirSync(cwd)]).toEqual([2, []]);
  expect(stderr).toContain(`Expected a local path for ${parameterName}, received a URL`);
  expect(stderr).not.toContain("password");
});

test.each([HTTPS_URL, "data:image/png;base64,AAAA"])(
  "thumbnail and inspect reject %s with advice to fetch it",
  async (url) => {
    for (const call of [thumbnail, inspect])
      await expect(call(url)).rejects.toMatchObject({
        code: "bad-request",
        message: expect.stringContaining("Fetch"),
      });
  },
);

test("thumbnail and createService reject a URL as root", async () => {
  await expect(thumbnail("a.jpg", { root: HTTPS_URL })).rejects.toMatchObject({ code: "bad-request" });
  await expect(createService({ root: HTTPS_URL })).rejects.toMatchObject({ code: "bad-request" });
});

test("thumbnail, createService and the CLI accept file: URLs as strings", async () => {
  const directory = createTempDirectory({ "my files/a b.jpg": readFileSync(PHOTO) });
  const root = toFileUrl(join(directory, "my files"));
  expect((await thumbnail(`${root}/a%20b.jpg`)).format).toBe("jpeg");
  expect((await thumbnail("a b.jpg", { root })).format).toBe("jpeg");
  const service = await createService({ root, cacheDir: toFileUrl(join(directory, "cache")) });
  await service.thumbnail("a b.jpg");
  await service.close();
  await runCli(["thumb", `${root}/a%20b.jpg`, "--out-dir", toFileUrl(join(directory, "out"))], {
    cwd: directory,
  });
  expect(readdirSync(directory)).toEqual(["cache", "my files", "out"]);
  expect(readdirSync(join(directory, "out"))).toEqual(["a b.jpg.webp"]);
});

test("thumb refuses to overwrite an input that is given as a file: URL", async () => {
  const path = join(createTempDirectory({ "a.jpg": readFileSync(PHOTO) }), "a.jpg");
  expect((await runCli(["thumb", toFileUrl(path), "-o", path])).stderr).toContain("is one of the inputs");
});

test("info reads a file whose name contains a colon", async () => {
  const cwd = createTempDirectory({ "data:2024.txt": "text" });
  expect((await runCli(["info", "data:2024.txt"], { cwd })).status).toBe(0);
});
