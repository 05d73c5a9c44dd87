// bsdtar prints member names unquoted, next to its own text.
import { execFileSync } from "node:child_process";
import { linkSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startServer } from "../support/built.js";
import { createTempDirectory, writeFiles } from "../support/files.js";
import { createSolidImage, RED } from "../support/images.js";
import { convertTar, createRar4, createTar } from "./make-archives.js";

const root = createTempDirectory();
let server;
beforeAll(async () => {
  server = await startServer(root);
});
afterAll(() => server.stop());

async function listNames(path, bytes) {
  writeFiles(root, { [path]: bytes });
  const { blocks } = await (await server.get("/api/content", { path })).json();
  return blocks[0].table.rows.map(([name]) => name.text);
}

test.each([
  ["tgz", (files) => convertTar(createTar(files), "--gzip")],
  ["tar", createTar],
  ["7z", (files) => convertTar(createTar(files), "--format", "7zip")],
  ["rar", createRar4],
])("/api/content lists complete file names in a %s archive", async (extension, createArchive) => {
  const names = ["How to link to a page.txt", "a -> b.txt", "plain.txt"];
  const archive = createArchive(names.map((name) => [name, ""]));
  expect(await listNames(`files.${extension}`, archive)).toEqual(expect.arrayContaining(names));
});

test("/api/content lists complete link names, without their targets", async () => {
  const directory = createTempDirectory({ "x link to y": "text" });
  linkSync(join(directory, "x link to y"), join(directory, "hard link to z"));
  symlinkSync("c -> d", join(directory, "a -> b"));
  symlinkSync("target", join(directory, "simple"));
  const names = ["x link to y", "hard link to z", "a -> b", "simple"];
  const archive = execFileSync("bsdtar", ["-cf", "-", ...names], { cwd: directory });
  expect(await listNames("links.tar", archive)).toEqual(expect.arrayContaining(names));
});

test.each(["Ignoring unknown.png", "Encryption is not supported.png", "Unknown codec.png"])(
  "/api/thumbnail reports the page %s as corrupt if its checksum is wrong",
  async (name) => {
    const page = Buffer.concat([await createSolidImage(RED).png().toBuffer(), Buffer.from("checksummed")]);
    const files = [
      ["0.png", await createSolidImage(RED).png().toBuffer()],
      [name, page],
    ];
    const archive = convertTar(createTar(files), "--format", "7zip", "--options", "compression=store");
    archive[archive.indexOf("checksummed")] ^= 1;
    writeFiles(root, { [`${name}.cb7`]: archive });
    expect((await server.thumbnail(`${name}.cb7`, { page: 2 })).error?.code).toBe("corrupt");
  },
);
