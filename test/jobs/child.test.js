// Tests what a child process receives, and the errors for failures of the child rather than of the file.
import { cpSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { renderThumbnail, startServer } from "../support/built.js";
import { createTempDirectory, repoRoot } from "../support/files.js";
import { createQuadrantImage, expectQuadrants } from "../support/images.js";
import { startRedis, startWorker } from "../support/redis.js";

const BROKEN_INSTALL_ERROR = {
  code: "converter-missing",
  message: expect.stringMatching(/restart.*reinstall/),
};

function createFormatModules(body, imports = "") {
  const module = `${imports}
    export default { name: "own", version: 1, matches: () => true, async draw(source, want, context) { ${body} } };`;
  return [join(createTempDirectory({ "format.mjs": module }), "format.mjs")];
}

/** Creates a service that runs from a temporary copy of the package. */
async function createInstalledService() {
  const packageDirectory = createTempDirectory();
  for (const name of ["dist", "package.json"])
    cpSync(join(repoRoot, name), join(packageDirectory, name), { recursive: true });
  symlinkSync(join(repoRoot, "node_modules"), join(packageDirectory, "node_modules"));
  const { createService } = await import(pathToFileURL(join(packageDirectory, "dist/index.js")));
  const files = {
    "a.png": await createQuadrantImage().png().toBuffer(),
    "a.gif": await createQuadrantImage().gif().toBuffer(),
  };
  const service = await createService({ root: createTempDirectory(files), cacheDir: createTempDirectory() });
  onTestFinished(() => service.close());
  return { packageDirectory, service };
}

test.each([
  ["is missing", (packageDirectory) => rmSync(join(packageDirectory, "dist/child.js"))],
  ["is truncated", (packageDirectory) => writeFileSync(join(packageDirectory, "dist/child.js"), "import {")],
  [
    "crashes as it loads",
    (packageDirectory) => writeFileSync(join(packageDirectory, "dist/child.js"), "process.abort()"),
  ],
  [
    "is of a newer version",
    (packageDirectory) => {
      const manifest = JSON.parse(readFileSync(join(packageDirectory, "package.json")));
      writeFileSync(
        join(packageDirectory, "package.json"),
        JSON.stringify({ ...manifest, version: "999.0.0" }),
      );
    },
  ],
])("thumbnail() reports a broken install if child.js %s", async (_, breakInstall) => {
  const { packageDirectory, service } = await createInstalledService();
  breakInstall(packageDirectory);
  await expect(service.thumbnail("a.png")).rejects.toMatchObject(BROKEN_INSTALL_ERROR);
});

test("thumbnail() reports a broken install while a chunk that an idle child needs is missing", async () => {
  const { packageDirectory, service } = await createInstalledService();
  await expectQuadrants((await service.thumbnail("a.png")).data);
  const chunk = readdirSync(join(packageDirectory, "dist")).find((name) => name.startsWith("gif-"));
  rmSync(join(packageDirectory, "dist", chunk));
  await expect(service.thumbnail("a.gif")).rejects.toMatchObject(BROKEN_INSTALL_ERROR);
  cpSync(join(repoRoot, "dist", chunk), join(packageDirectory, "dist", chunk));
  await expectQuadrants((await service.thumbnail("a.gif", { dpr: 2 })).data);
});

test("an uncaught exception in a child fails with internal, and keeps its stack", async () => {
  const formats = createFormatModules(
    `await new Promise(() => setTimeout(function stray() { null.size; }));`,
  );
  await expect(renderThumbnail("a", "text", { formats })).rejects.toMatchObject({
    code: "internal",
    detail: expect.stringMatching(/TypeError.*\n\s+at .*stray/),
  });
});

test.each(["local", "redis"])("a %s child receives neither the token nor the Redis URL", async (backend) => {
  const [dumpPath, heapPath] = [join(createTempDirectory(), "dump"), join(createTempDirectory(), "heap")];
  const formats = createFormatModules(
    `writeFileSync(${JSON.stringify(dumpPath)}, JSON.stringify([source, want, context, process.env, process.argv, process.execArgv]));
    writeHeapSnapshot(${JSON.stringify(heapPath)});
    return Buffer.from('<svg xmlns="http://www.w3.org/2000/svg" width="6" height="4"/>');`,
    'import { writeFileSync } from "node:fs"; import { writeHeapSnapshot } from "node:v8";',
  );
  const root = createTempDirectory({ a: "text" });
  const token = "token-that-must-stay-here";
  const settings = { formats, token, deny: ["private-album"] };
  const redis = backend === "redis" ? await startRedis() : undefined;
  if (redis) {
    const worker = await startWorker(redis, ["--root", root], { settings });
    onTestFinished(() => worker.child.kill("SIGKILL"));
  }
  const env = { PROOFSHEET_TOKEN: token };
  const server = await startServer(root, { settings: { ...settings, redis: redis?.url }, env });
  const { status } = await server.thumbnail("a", {}, { headers: { authorization: `Bearer ${token}` } });
  await server.stop();
  expect(status).toBe(200);
  const childInput = readFileSync(dumpPath, "utf8");
  const heapSnapshot = readFileSync(heapPath, "latin1");
  // The format's path shows that the snapshot holds what the child was sent.
  const texts = [formats[0], "private-album", token, "redis://127"];
  expect(texts.filter((text) => heapSnapshot.includes(text))).toEqual([formats[0]]);
  expect(childInput).not.toContain(token);
  expect(childInput).not.toContain("redis:");
});
