// The contract that every format must meet, tested on its sample through the built server.
import { createHash } from "node:crypto";
import { copyFileSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import sharp from "sharp";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { thumbnail } from "../../dist/index.js";
import { builtInFormats } from "../../src/formats/table.ts";
import { createPatchedPackage } from "../sandbox/support.js";
import { startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath, writeFiles } from "../support/files.js";
import { measureContrast, measureDifference } from "../support/images.js";
import { generateMutations } from "../support/mutations.js";
import { createTrackedTempDirectory, listOpenFiles, listProcessGroup } from "../support/processes.js";

const root = createTempDirectory();
const temp = createTrackedTempDirectory();
const servers = {};
const blockingTemp = createTrackedTempDirectory();
let blockingPackage;
const randomBytes = Buffer.concat(
  Array.from({ length: 64 }, (_, index) => createHash("sha512").update(`${index}`).digest()),
);

beforeAll(async () => {
  const directory = createPatchedPackage(
    '(await import("node:module")).createRequire(import.meta.url)("./block-decoder.cjs");',
  );
  copyFileSync(
    new URL("../support/block-decoder.cjs", import.meta.url),
    join(directory, "dist/block-decoder.cjs"),
  );
  blockingPackage = await import(pathToFileURL(join(directory, "dist/index.js")));
  const startWithLimits = (limits) => startServer(root, { settings: { limits }, env: temp.env });
  servers.plain = await startWithLimits({ residentBytes: "2G" });
  servers.tiny = await startWithLimits({ sourceBytes: { "*": 10 } });
});

describe.each(builtInFormats)("$name", ({ name, sample, themed, extensions, renditions }) => {
  const bytes = readFileSync(getSamplePath(sample));
  const writeInput = (path, content) => {
    writeFiles(root, { [`${name}/${path}`]: content });
    return `${name}/${path}`;
  };

  test("declares its sample's extension with a MIME type", () => {
    expect(extensions[sample.split(".").at(-1)].mime).toMatch(/^[a-z]+\/[\w.+-]+$/);
  });

  test("renders a non-blank image without metadata that fits each box", async () => {
    const path = writeInput(sample, bytes);
    const sizes = [
      ["thumbnail", 1, 360, 240],
      ["thumbnail", 2, 720, 480],
      ["preview", 1, 1920, 1920],
    ];
    for (const [route, dpr, width, height] of sizes) {
      const response = await servers.plain.get(`/api/${route}`, { path, dpr, wait: 30_000 });
      const data = Buffer.from(await response.arrayBuffer());
      expect(response.headers.get("x-thumbnail-format"), String(data.subarray(0, 200))).toBe(name);
      const metadata = await sharp(data).metadata();
      expect([metadata.format, metadata.exif, metadata.xmp, metadata.icc]).toEqual([
        "webp",
        undefined,
        undefined,
        undefined,
      ]);
      expect(metadata.width).toBeLessThanOrEqual(width);
      expect(metadata.height).toBeLessThanOrEqual(height);
      expect(await measureContrast(data)).toBeGreaterThan(2);
    }
  });

  test("/api/info returns the same metadata for any file name, and metadata or a known error code for corrupt input", async () => {
    const getInfo = async (path, content) =>
      (await servers.plain.get("/api/info", { path: writeInput(path, content) })).json();
    const metadata = await getInfo(sample, bytes);
    expect(metadata).toMatchObject({
      format: name,
      size: bytes.length,
      mime: extensions[sample.split(".").at(-1)].mime,
    });
    // A RAW file is rendered from its embedded preview, whose aspect ratio may differ.
    if (renditions && name !== "raw") {
      const { width, height } = await thumbnail(getSamplePath(sample));
      expect(metadata.width / metadata.height).toBeCloseTo(width / height, 1);
    }
    if (bytes.includes(0)) expect(await getInfo("misnamed.jpg", bytes)).toEqual(metadata);
    for (const [index, content] of [
      bytes.subarray(0, bytes.length >> 1),
      ...generateMutations(bytes, 4),
    ].entries()) {
      const { size, code } = await getInfo(`facts-${index}-${sample}`, content);
      expect([content.length, "corrupt", "unsupported", "too-large", "encrypted"]).toContain(size ?? code);
    }
  });

  test("output depends on the theme only if the format is themed", async () => {
    const [light, dark] = [
      await thumbnail(getSamplePath(sample)),
      await thumbnail(getSamplePath(sample), { theme: "dark" }),
    ];
    if (!themed) expect(await measureDifference(light.data, dark.data)).toBeLessThan(1);
    expect(dark.format).toBe(name);
  });

  test("renders the same image for an uppercase name and, if binary, for any extension", async () => {
    const expected = await servers.plain.thumbnail(writeInput(sample, bytes));
    const fileNames = bytes.includes(0)
      ? [sample.toUpperCase(), "wrong.txt", "wrong.jpg", "bare"]
      : [sample.toUpperCase()];
    for (const fileName of fileNames) {
      const { headers, data } = await servers.plain.thumbnail(writeInput(fileName, bytes));
      expect(headers.get("x-thumbnail-format"), fileName).toBe(name);
      expect(await measureDifference(data, expected.data), fileName).toBeLessThan(1);
    }
  });

  test("empty, truncated, random and mutated files return an image or a known error code", async () => {
    const truncatedInputs = [0, 3, 20, bytes.length >> 1, bytes.length - 1].map((length) =>
      bytes.subarray(0, length),
    );
    const corruptInputs = [
      ...truncatedInputs,
      randomBytes,
      Buffer.concat([bytes.subarray(0, 32), randomBytes]),
      ...generateMutations(bytes, 12),
    ];
    for (const [index, content] of corruptInputs.entries()) {
      const { status, data, error } = await servers.plain.thumbnail(
        writeInput(`${index}-${sample}`, content),
      );
      if (status === 200) expect((await sharp(data).metadata()).width).toBeLessThanOrEqual(360);
      else {
        expect(["corrupt", "unsupported", "too-large", "encrypted"], `${index}: ${data}`).toContain(
          error.code,
        );
        expect(error.message).not.toMatch(/\/(tmp|proc|usr)\//);
      }
    }
    expect((await servers.plain.thumbnail(writeInput(`after-${sample}`, bytes))).status).toBe(200);
    expect(readdirSync(join(root, name)).filter((file) => /^[.~]/.test(file))).toEqual([]);
  });

  test("enforces limits.sourceBytes", async () => {
    const path = writeInput(sample, bytes);
    expect((await servers.tiny.thumbnail(path)).error).toMatchObject({
      code: "too-large",
      message: expect.stringContaining("sourceBytes"),
    });
    expect(readFileSync(join(root, path)).equals(bytes)).toBe(true);
  });

  /** Starts a thumbnail whose child process blocks inside the decoder. `getBlockedPid` then returns its pid. */
  function startBlockedThumbnail(options) {
    const file = join(root, writeInput(`blocking-${sample}`, bytes));
    let blockedPid;
    const findBlockedPid = () => {
      blockedPid ??= blockingTemp.processes().find(({ command }) => {
        const [, tempDir] = /child\.js (\S+)/.exec(command) ?? [];
        return tempDir && existsSync(join(tempDir, "blocked"));
      })?.pid;
    };
    const timer = setInterval(findBlockedPid, 50);
    vi.stubEnv("TMPDIR", blockingTemp.env.TMPDIR);
    const failure = blockingPackage
      .thumbnail(file, options)
      .catch((error) => error)
      .finally(() => {
        clearInterval(timer);
        vi.unstubAllEnvs();
      });
    return { failure, getBlockedPid: () => blockedPid };
  }

  const expectStopped = (child) => expect.poll(() => listProcessGroup(child)).toEqual([]);

  test("kills the decoder on timeout", async () => {
    // A timeout during child startup does not test the decoder, so the timeout is doubled until it does.
    for (let timeoutMs = 500; ; timeoutMs *= 2) {
      const { failure, getBlockedPid } = startBlockedThumbnail({
        limits: { deadlineMs: { [name]: timeoutMs } },
      });
      expect((await failure).code).toBe("timeout");
      if (getBlockedPid()) return expectStopped(getBlockedPid());
    }
  });

  test("kills the decoder on abort", async () => {
    const controller = new AbortController();
    const { failure, getBlockedPid } = startBlockedThumbnail({
      signal: controller.signal,
      limits: { deadlineMs: { [name]: 600_000 } },
    });
    await expect.poll(getBlockedPid).toBeTruthy();
    expect(listProcessGroup(getBlockedPid())).toContain(getBlockedPid());
    controller.abort();
    expect(await failure).toBe(controller.signal.reason);
    await expectStopped(getBlockedPid());
  });
});

test("the servers leak no file descriptor, process or temporary file after the format tests", async () => {
  const pids = [...temp.processes().map(({ pid }) => pid), servers.plain.child.pid];
  expect(pids.flatMap((pid) => listOpenFiles(pid, `${root}/`))).toEqual([]);
  for (const server of Object.values(servers)) expect((await server.stop()).status).toBe(0);
  await temp.expectNoLeaks();
});
