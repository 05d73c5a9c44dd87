import { execFileSync } from "node:child_process";
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packEntry, unpackEntry } from "../../src/service/cache-file.ts";
import { popplerOnlyPdf } from "../documents/make-pdf.js";
import { startServer } from "../support/built.js";
import { createTempDirectory, repoRoot, writeFiles } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  expectColor,
  expectQuadrants,
  measureColorFraction,
  RED,
} from "../support/images.js";
import { generateMutations } from "../support/mutations.js";
import { createNumberedFiles, createStubProgram } from "../support/stubs.js";

const photo = await createQuadrantImage().png().toBuffer();
const getCacheHeader = async (server, path, query) =>
  (await server.thumbnail(path, query)).headers.get("x-thumbnail-cache");
const listCacheFiles = (cacheDir) => {
  const directory = join(cacheDir, "proofsheet-thumbnails");
  return existsSync(directory) ? readdirSync(directory).map((name) => join(directory, name)) : [];
};

test("the disk cache serves photos, directories and web pages after a restart, from .webp files", async () => {
  const root = createTempDirectory({
    "d/a.png": photo,
    "page.html": '<!doctype html><link rel="stylesheet" href="s.css">',
    "s.css": `html{background:rgb(${RED})}`,
  });
  const first = await startServer(root);
  for (const path of ["d/a.png", "d", "page.html"])
    expect(await getCacheHeader(first, path)).toBe("generated");
  await first.stop();
  expect(listCacheFiles(first.cacheDir)).toEqual(Array(3).fill(expect.stringMatching(/\.webp$/)));
  for (const file of listCacheFiles(first.cacheDir))
    expect(await measureColorFraction(file, RED)).toBeGreaterThan(0.2);

  const second = await startServer(root, { cacheDir: first.cacheDir });
  for (const path of ["d/a.png", "d", "page.html"]) {
    expect([await getCacheHeader(second, path), await getCacheHeader(second, path)]).toEqual([
      "disk",
      "memory",
    ]);
  }
  writeFiles(root, { "s.css": `html{background:rgb(${BLUE})}` });
  expect(await measureColorFraction((await second.thumbnail("page.html")).data, BLUE)).toBeGreaterThan(0.9);
});

test("a file replaced with the same size and mtime is rendered again", async () => {
  const [red, blue] = await Promise.all(
    [RED, BLUE].map((color) => createSolidImage(color).tiff({ compression: "none" }).toBuffer()),
  );
  const root = createTempDirectory();
  const server = await startServer(root);
  for (const [content, color] of [
    [red, RED],
    [blue, BLUE],
  ]) {
    writeFiles(root, { a: content });
    utimesSync(join(root, "a"), 1000, 1000);
    expectColor((await decodePixels((await server.thumbnail("a")).data)).at(0.5, 0.5), color);
  }
});

test("a converter upgrade invalidates the cached thumbnail", async () => {
  const root = createTempDirectory({ "a.pdf": popplerOnlyPdf });
  const pdftoppm = createStubProgram('exec pdftoppm "$@"');
  const server = await startServer(root, { settings: { programs: { pdftoppm } } });
  expect([await getCacheHeader(server, "a.pdf"), await getCacheHeader(server, "a.pdf")]).toEqual([
    "generated",
    "memory",
  ]);
  writeFileSync(pdftoppm, "# upgraded\n", { flag: "a" });
  await expect.poll(() => getCacheHeader(server, "a.pdf")).toBe("generated");
});

test("both caches evict the least recently used entry, and previews evict no thumbnail", async () => {
  const settings = { cache: { memoryEntries: 2, diskEntries: 3 } };
  const server = await startServer(createTempDirectory(createNumberedFiles(5, photo, "png")), { settings });
  for (const index of [0, 1, 2, 0, 3]) await server.thumbnail(`${index}.png`);
  for (const index of [0, 1, 2, 3, 4])
    await server.get("/api/preview", { path: `${index}.png`, wait: 30_000 });
  await expect.poll(() => listCacheFiles(server.cacheDir)).toHaveLength(3);
  const cacheHeaders = [];
  for (const index of [3, 0, 2, 1]) cacheHeaders.push(await getCacheHeader(server, `${index}.png`));
  expect(cacheHeaders).toEqual(["memory", "memory", "disk", "generated"]);
});

test("the disk cache stays within diskBytes, and does not delete foreign files", async () => {
  const cacheDir = createTempDirectory({ "proofsheet-thumbnails/mine.webp": "not proofsheet's" });
  const server = await startServer(createTempDirectory(createNumberedFiles(20, photo, "png")), {
    cacheDir,
    settings: { cache: { diskBytes: "6K" } },
  });
  for (let index = 0; index < 20; index++) await server.thumbnail(`${index}.png`);
  await server.stop();
  const cacheFiles = listCacheFiles(cacheDir).filter((file) => !file.endsWith("mine.webp"));
  expect(cacheFiles.length).toBeGreaterThan(0);
  expect(cacheFiles.reduce((sum, file) => sum + statSync(file).size, 0)).toBeLessThanOrEqual(6144);
  expect(readFileSync(join(cacheDir, "proofsheet-thumbnails/mine.webp"), "utf8")).toBe("not proofsheet's");
});

const cacheFaults = {
  deleted: (cacheDir) => rmSync(cacheDir, { recursive: true }),
  truncated: (cacheDir) =>
    listCacheFiles(cacheDir).map((file) => writeFileSync(file, readFileSync(file).subarray(0, 99))),
  overwritten: async (cacheDir) =>
    writeFileSync(listCacheFiles(cacheDir)[0], await createSolidImage(RED).webp().toBuffer()),
  "read-only": (cacheDir) => {
    rmSync(join(cacheDir, "proofsheet-thumbnails"), { recursive: true });
    chmodSync(cacheDir, 0o500);
  },
  "replaced by a file": (cacheDir) => {
    rmSync(cacheDir, { recursive: true });
    writeFileSync(cacheDir, "");
  },
};

test.each(Object.keys(cacheFaults))("thumbnails are still served when the cache is %s", async (faultName) => {
  const cacheDir = join(createTempDirectory(), "cache");
  const server = await startServer(createTempDirectory({ "a.png": photo }), {
    cacheDir,
    settings: { cache: { memoryEntries: 0 } },
  });
  await server.thumbnail("a.png");
  await expect.poll(() => getCacheHeader(server, "a.png")).toBe("disk");
  await cacheFaults[faultName](cacheDir);
  for (const _ of [1, 2]) await expectQuadrants((await server.thumbnail("a.png")).data);
  expect((await server.stop()).status).toBe(0);
});

test("a cache write failure is logged once, and leaves no partial file", async () => {
  const server = await startServer(createTempDirectory(createNumberedFiles(3, photo, "png")));
  execFileSync("prlimit", [`--pid=${server.child.pid}`, "--fsize=100"]);
  for (const index of [0, 1, 2]) await expectQuadrants((await server.thumbnail(`${index}.png`)).data);
  const { status, stderr } = await server.stop();
  expect([
    status,
    stderr.match(/disk cache cannot be written/g)?.length,
    listCacheFiles(server.cacheDir),
  ]).toEqual([0, 1, []]);
});

test("the disk cache does not write through a symlink at its directory's path", async () => {
  const [cacheDir, linkTarget] = [createTempDirectory(), createTempDirectory()];
  symlinkSync(linkTarget, join(cacheDir, "proofsheet-thumbnails"));
  const server = await startServer(createTempDirectory({ "a.png": photo }), { cacheDir });
  await expectQuadrants((await server.thumbnail("a.png")).data);
  await server.stop();
  expect(readdirSync(linkTarget)).toEqual([]);
});

test("a root inside cacheDir is still served", async () => {
  const cacheDir = createTempDirectory({ "root/a.png": photo });
  const server = await startServer(join(cacheDir, "root"), { cacheDir });
  await expectQuadrants((await server.thumbnail("a.png")).data);
});

test("two servers share one disk cache and respect its limit", async () => {
  const [root, cacheDir] = [
    createTempDirectory(createNumberedFiles(20, photo, "png")),
    join(createTempDirectory(), "cache"),
  ];
  mkdirSync(cacheDir);
  const servers = await Promise.all(
    [1, 2].map(() => startServer(root, { cacheDir, settings: { cache: { diskEntries: 5 } } })),
  );
  await servers[0].thumbnail("0.png");
  await expect.poll(() => listCacheFiles(cacheDir)).toEqual([expect.stringMatching(/webp$/)]);
  expect(await getCacheHeader(servers[1], "0.png")).toBe("disk");
  const responses = await Promise.all(
    servers.flatMap((server) =>
      Object.keys(createNumberedFiles(20)).map((name) => server.thumbnail(name.replace("job", "png"))),
    ),
  );
  for (const { data } of responses) await expectQuadrants(data);
  await Promise.all(servers.map((server) => server.stop()));
  expect(listCacheFiles(cacheDir).length).toBeLessThanOrEqual(6);
});

test("a corrupt cache file is rejected when it is unpacked", async () => {
  const stored = {
    data: await createQuadrantImage().webp().toBuffer(),
    width: 640,
    height: 480,
    etag: '"x"',
    assets: [],
  };
  const file = packEntry("name", stored);
  expect(unpackEntry("name", file)).toEqual(stored);
  expect(unpackEntry("other", file)).toBeUndefined();
  for (const mutated of generateMutations(file, 500)) {
    if (!mutated.equals(file)) expect(unpackEntry("name", mutated)).toBeUndefined();
  }
});

test("the disk cache stays valid after a package upgrade that changes no output", async () => {
  const root = createTempDirectory({ "a.png": photo, "b.txt": "text" });
  const first = await startServer(root);
  for (const path of ["a.png", "b.txt"]) await getCacheHeader(first, path);
  await first.stop();

  const manifest = JSON.parse(readFileSync(join(repoRoot, "package.json"), "utf8"));
  const upgradedPackage = createTempDirectory({
    "package.json": JSON.stringify({ ...manifest, version: "99.0.0" }),
  });
  cpSync(join(repoRoot, "dist"), join(upgradedPackage, "dist"), { recursive: true });
  symlinkSync(join(repoRoot, "node_modules"), join(upgradedPackage, "node_modules"));
  const { createService } = await import(join(upgradedPackage, "dist/index.js"));
  const service = await createService({ root, cacheDir: first.cacheDir });
  for (const path of ["a.png", "b.txt"]) expect((await service.thumbnail(path)).cache).toBe("disk");
  await service.close();
});

test("a running server renders text again once its font is installed", async () => {
  const dataDirectory = createTempDirectory();
  const fonts = join(dataDirectory, "fonts/more");
  mkdirSync(fonts, { recursive: true });
  const findFontFile = (pattern) =>
    execFileSync("fc-match", ["-f", "%{file}", pattern], { encoding: "utf8" });
  cpSync(findFontFile("DejaVu Sans"), join(fonts, "latin.ttf"));
  // fontconfig's own cache would miss a second change within the same second.
  utimesSync(fonts, new Date(2020, 0), new Date(2020, 0));
  writeFiles(dataDirectory, {
    "fonts.conf": `<fontconfig><dir>${fonts}</dir><cachedir>${dataDirectory}/cache</cachedir></fontconfig>`,
  });
  const env = { XDG_DATA_HOME: dataDirectory, FONTCONFIG_FILE: join(dataDirectory, "fonts.conf") };
  const server = await startServer(
    createTempDirectory({ "a.png": photo, "b.txt": "नमस्ते दुनिया\n".repeat(9) }),
    {
      env,
    },
  );
  const before = await server.thumbnail("b.txt");
  await getCacheHeader(server, "a.png");

  cpSync(findFontFile("Noto Sans Devanagari"), join(fonts, "devanagari.ttf"));
  await expect.poll(async () => (await server.thumbnail("b.txt")).data.equals(before.data)).toBe(false);
  expect(await getCacheHeader(server, "a.png")).toBe("memory");
});
