// tar, 7z and RAR archives, whose results must match those of an equivalent ZIP.
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import iconv from "iconv-lite";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { thumbnail } from "../../dist/index.js";
import { renderThumbnail, startServer } from "../support/built.js";
import { createTempDirectory, repoRoot, writeFiles } from "../support/files.js";
import {
  BLUE,
  createSolidImage,
  decodePixels,
  expectColor,
  GREEN,
  measureDifference,
  RED,
} from "../support/images.js";
import { convertTar, createRar4, createRar5, createTar } from "./make-archives.js";
import { createZip } from "./make-zip.js";

const MiB = 2 ** 20;
const [red, green, blue] = await Promise.all(
  [RED, GREEN, BLUE].map((color) => createSolidImage(color).png().toBuffer()),
);
const readFixture = (name) => readFileSync(join(repoRoot, "test/fixtures/archives", name));
const createZipFromEntries = (files) => createZip(Object.fromEntries(files));
const writers = {
  tar: createTar,
  "tar.gz": (files) => gzipSync(createTar(files)),
  "tar.bz2": (files) => convertTar(createTar(files), "--bzip2"),
  "tar.xz": (files) => convertTar(createTar(files), "--xz"),
  "tar.zst": (files) => convertTar(createTar(files), "--zstd"),
  "7z": (files) => convertTar(createTar(files), "--format", "7zip"),
  "4.rar": createRar4,
  "5.rar": createRar5,
};

const root = createTempDirectory();
let server;
let fileCount = 0;
beforeAll(async () => {
  server = await startServer(root);
});
afterAll(() => server.stop());

function writeArchive(name, bytes) {
  const path = `${fileCount++}/${name}`;
  writeFiles(root, { [path]: bytes });
  return path;
}
const fetchJson = async (route, path) => (await server.get(`/api/${route}`, { path })).json();
const getRows = ({ blocks }) => blocks[0].table.rows.map((row) => row.map(({ text }) => text));
const fetchListing = async (name, bytes) => getRows(await fetchJson("content", writeArchive(name, bytes)));
const fetchErrorCode = async (path, query) => (await server.thumbnail(path, query)).error?.code;

async function expectPages(path, colors) {
  for (const [index, color] of colors.entries()) {
    const { data, error } = await server.thumbnail(path, { page: index + 1 });
    expect(error).toBeUndefined();
    expectColor((await decodePixels(data)).at(0.5, 0.5), color);
  }
}

describe.each(Object.entries(writers))("%s", (extension, write) => {
  test("has the same listing as an equivalent ZIP", async () => {
    const names = [
      "b/10.txt",
      "b/2.txt",
      "-C",
      "two\nlines",
      " a -> b link to c",
      "日本語 é.txt",
      "__MACOSX/._b",
    ];
    const files = names.map((name, index) => [name, "x".repeat(300 * index)]);
    const [path, zipPath] = [
      writeArchive(`a.${extension}`, write(files)),
      writeArchive("a.zip", createZipFromEntries(files)),
    ];
    const content = await fetchJson("content", path);
    expect([getRows(content)[0][0], content]).toEqual(["6 files", await fetchJson("content", zipPath)]);
    const [archiveResult, zipResult] = [await server.thumbnail(path), await server.thumbnail(zipPath)];
    expect(await measureDifference(archiveResult.data, zipResult.data)).toBe(0);
    expect((await fetchJson("info", path)).pages).toBeUndefined();
    expect(await fetchErrorCode(path, { page: 2 })).toBe("not-found");
  });

  test("is detected as a comic by content, with the declared cover first and then pages in natural order", async () => {
    const info = '<ComicInfo><Pages><Page Image="2" Type="FrontCover"/></Pages></ComicInfo>';
    const files = [
      ["p10.png", blue],
      ["._p1.png", blue],
      ["p11.png", red],
      ["p2.png", green],
      ["ComicInfo.xml", info],
    ];
    const path = writeArchive("a.cbz", write(files));
    await expectPages(path, [RED, GREEN, BLUE]);
    expect(await fetchJson("info", path)).toMatchObject({ format: "archive", pages: 3 });
    expect(await fetchErrorCode(path, { page: 4 })).toBe("not-found");
  });

  test("is rejected as corrupt when truncated", async () => {
    const bytes = write([
      ["a.bin", randomBytes(9000)],
      ["b.bin", randomBytes(9000)],
    ]);
    expect(await fetchErrorCode(writeArchive("a", bytes.subarray(0, 5000)))).toBe("corrupt");
  });
});

test("thumbnail renders the pages of a ZIP named .cbr and of a solid 7z comic", async () => {
  await expectPages(writeArchive("a.cbr", createZipFromEntries([["1.png", red]])), [RED]);
  await expectPages(writeArchive("a.cb7", readFixture("solid.cb7")), [RED, BLUE]);
});

describe("member names", () => {
  const latin1 = Buffer.from("caf\xe9.png", "latin1");
  test.each([
    ...["*.png", "?.png", "[z].png", "-z.png", "--help.png", "^z.png", "@z.png", "a\nz.png", "a\\z.png"],
    ...["../../a.png", "/a.png", "./a.png", "a$/a.png", latin1],
  ])("%j selects only its own member", async (name) => {
    const path = writeArchive(
      "a.cbt",
      createTar([
        ["z.png", blue],
        [name, red],
      ]),
    );
    await expectPages(path, [RED, BLUE]);
    expect(readdirSync(join(root, path, ".."))).toEqual(["a.cbt"]);
  });

  test("a duplicate member replaces the earlier one", () =>
    expectPages(
      writeArchive(
        "a.tar",
        createTar([
          ["./a.png", blue],
          ["b.png", green],
          ["a.png", red],
        ]),
      ),
      [RED, GREEN],
    ));

  test("a legacy encoding is decoded", async () => {
    const names = ["会议记录和项目计划.txt", "第二季度\n财务报告.txt"];
    const files = names.map((name) => [iconv.encode(name, "gbk"), "x"]);
    for (const write of [createTar, createRar4]) {
      expect((await fetchListing("a", write(files))).slice(1).map(([name]) => name)).toEqual(names);
    }
  });

  test.each(["BMW.txt", "ID3.txt", "GIF89a", "MZ"])(
    "a tar file whose first name is %j is detected as tar",
    async (name) => {
      expect(await fetchListing("a.tar", createTar([[name, "x"]]))).toHaveLength(2);
    },
  );
});

describe("encryption", () => {
  const pages = [
    ["1.png", red],
    ["2.png", blue],
  ];
  test.each([
    ["RAR 4", createRar4(pages, { encrypted: true })],
    ["RAR 5", createRar5(pages, { encrypted: true })],
    ["7z", readFixture("locked.7z")],
  ])("of the members of %s is shown in the listing and rejects page requests", async (_, bytes) => {
    expect((await fetchListing("a.cbr", bytes))[0][0]).toBe("2 files, encrypted");
    const path = writeArchive("a.cbr", bytes);
    expect([await fetchErrorCode(path), await fetchErrorCode(path, { page: 2 })]).toEqual([
      undefined,
      "encrypted",
    ]);
  });

  test.each([
    ["RAR 4", createRar4(pages, { hidesNames: true })],
    ["RAR 5", createRar5(pages, { hidesNames: true })],
    ["7z", readFixture("locked-names.7z")],
  ])("of the names in %s is rejected as encrypted", async (_, bytes) => {
    expect(await fetchErrorCode(writeArchive("a.cbr", bytes))).toBe("encrypted");
  });
});

test("a solid RAR 4 comic renders page 1 and rejects later pages as unsupported", async () => {
  const path = writeArchive(
    "a.cbr",
    createRar4(
      [
        ["1.png", red],
        ["2.png", blue],
      ],
      { solid: true },
    ),
  );
  await expectPages(path, [RED]);
  expect(await fetchErrorCode(path, { page: 2 })).toBe("unsupported");
});

test.each([
  ["a log", "The ferry left at 8.\n"],
  ["a list of words", "ant\nbee\ncat\ndog\n"],
  ["nothing", ""],
  [
    "a long list of words",
    randomBytes(1.2 * MiB)
      .toString("hex")
      .replace(/.{40}/g, "$&\n"),
  ],
])("a compressed file of %s is listed as that one file", async (_, content) => {
  expect(await fetchListing("ferry.log.gz", gzipSync(content))).toEqual([
    ["1 file", ""],
    ["ferry.log", ""],
  ]);
});

describe("limits", () => {
  test("a listing stops at a member that would take gigabytes of decompression to skip", async () => {
    const start = gzipSync(
      createTar([
        ["a.txt", "x"],
        ["huge.bin", "", 8000 * MiB],
      ]),
    );
    const bomb = Buffer.concat([start, ...Array(4000).fill(gzipSync(Buffer.alloc(MiB)))]);
    const path = writeArchive("a.tgz", bomb);
    const content = await fetchJson("content", path);
    expect(getRows(content).map(([name]) => name)).toEqual(["At least 2 files", "a.txt", "huge.bin"]);
    expect([content.cutAt, await fetchErrorCode(path)]).toEqual(["2 entries", undefined]);
  });

  test("a comic may have more pages than a thumbnail's listing reads", async () => {
    const files = Array.from({ length: 2100 }, (_, index) => [
      `${2100 - index}.png`,
      index === 2099 ? red : blue,
    ]);
    for (const write of [createTar, createZipFromEntries])
      await expectPages(writeArchive("a", write(files)), [RED]);
  });

  test("a page larger than archiveEntryBytes is rejected", async () => {
    const limits = { archiveEntryBytes: 50 };
    await expect(renderThumbnail("a.cbr", createRar5([["1.png", red]]), { limits })).rejects.toMatchObject({
      code: "too-large",
    });
  });

  test("archiveEntries truncates the content and changes its ETag", async () => {
    const path = writeArchive("a.tar", createTar([..."abcd"].map((name) => [name, "x"])));
    const etag = (await server.get("/api/content", { path })).headers.get("etag");
    const limitedServer = await startServer(root, { settings: { limits: { archiveEntries: 2 } } });
    const response = await limitedServer.get(
      "/api/content",
      { path },
      { headers: { "if-none-match": etag } },
    );
    expect([response.status, (await response.json()).cutAt]).toEqual([200, "2 entries"]);
    await limitedServer.stop();
  });
});

test("a comic is rendered from bytes, in the sandbox, and in a collage", async () => {
  const bytes = createRar5([["1.png", red]]);
  const directory = createTempDirectory({ "a.cbr": bytes });
  for (const [input, options] of [[bytes], [join(directory, "a.cbr"), { sandbox: "all" }], [directory]]) {
    expectColor((await decodePixels((await thumbnail(input, options)).data)).at(0.5, 0.5), RED);
  }
});

test("thumbnail returns an install hint if bsdtar is missing", async () => {
  const failure = renderThumbnail("a.tar", createTar([["a", "x"]]), {
    programs: { bsdtar: "/nowhere/bsdtar" },
  });
  await expect(failure).rejects.toMatchObject({
    code: "converter-missing",
    install: expect.stringContaining("libarchive-tools"),
  });
});
