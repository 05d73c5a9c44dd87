// Tests the package as users install it: outside the checkout, with only Node.js on the PATH.
import { cpSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Project } from "ts-morph";
import { beforeAll, expect, test } from "vitest";
import { createTempDirectory, getSamplePath, repoRoot, writeFiles } from "../support/files.js";
import { expectQuadrants } from "../support/images.js";
import { createClone, runCommand } from "./support.js";

const clone = createTempDirectory();

beforeAll(() => createClone(clone));

async function installAndRender(specifier) {
  const project = createTempDirectory({ "package.json": '{"type": "module"}' });
  await runCommand(project, "npm", "install", "--prefer-offline", specifier);
  const bin = createTempDirectory();
  symlinkSync(process.execPath, join(bin, "node"));
  cpSync(getSamplePath("photo.heic"), join(project, "photo.heic"));
  await runCommand(
    project,
    "env",
    `PATH=${bin}`,
    "node_modules/.bin/proofsheet",
    "thumb",
    "photo.heic",
    "-o",
    "out.webp",
  );
  await expectQuadrants(join(project, "out.webp"));
  return project;
}

test("the npm pack tarball installs a working CLI, every format and the types", {
  timeout: 600_000,
}, async () => {
  const tarballDirectory = createTempDirectory();
  await runCommand(clone, "npm", "pack", "--pack-destination", tarballDirectory);
  const project = await installAndRender(join(tarballDirectory, readdirSync(tarballDirectory)[0]));
  expect(JSON.parse(await runCommand(project, "node_modules/.bin/proofsheet", "doctor", "--json")).ok).toBe(
    true,
  );

  writeFiles(project, {
    "use.ts": `
      import { createReadStream } from "node:fs";
      import { createService, inspect, sync, thumbnail } from "proofsheet";
      import { ThumbnailLoader } from "proofsheet/client";
      import { loadAsset } from "proofsheet/site";
      import plugin from "proofsheet/eleventy";
      export const used = [ThumbnailLoader, loadAsset, plugin];
      export const response = new Response((await thumbnail(new Blob([]), { name: "a" })).data);
      for (const input of [Buffer.alloc(1), new ArrayBuffer(1), createReadStream("a"), response.body!]) await inspect(input);
      await createService({ routes: ["upload"] });
      // @ts-expect-error
      await thumbnail(7);
      export const width: number = (await thumbnail("a", { theme: "dark", memory: "1G" })).width;
      export const built: number = (await sync("a", "b")).built;
      // @ts-expect-error
      await createService({ root: "a", prot: 1 });`,
  });
  const types = ["--typeRoots", join(repoRoot, "node_modules/@types"), "--types", "node"];
  await runCommand(
    project,
    join(repoRoot, "node_modules/.bin/tsc"),
    "use.ts",
    "--noEmit",
    "--strict",
    "--module",
    "nodenext",
    "--target",
    "es2022",
    ...types,
  );
  for (const resolution of ["node10", "node16"]) await compileAndRunCommonJs(project, resolution);
});

/** Compiles and runs a CommonJS project. It uses ts-morph's TypeScript, which still has node10. */
async function compileAndRunCommonJs(project, moduleResolution) {
  const compilerOptions = {
    module: moduleResolution === "node10" ? "commonjs" : "node16",
    moduleResolution,
    ignoreDeprecations: "6.0",
    target: "es2022",
    strict: true,
    typeRoots: [join(repoRoot, "node_modules/@types")],
    types: ["node"],
  };
  const directory = join(project, moduleResolution);
  writeFiles(directory, {
    "package.json": '{"type": "commonjs"}',
    "tsconfig.json": JSON.stringify({ compilerOptions }),
    "use.ts": `
      import { readFileSync } from "node:fs";
      import { ProofsheetError, thumbnail } from "proofsheet";
      import type { ThumbnailLoader } from "proofsheet/client";
      import { loadAsset } from "proofsheet/site";
      import plugin from "proofsheet/eleventy";
      export const pluginName: string = plugin.name;
      export type Loader = ThumbnailLoader;
      // @ts-expect-error
      export const wrong = () => thumbnail("a", { width: "wide" });
      thumbnail(readFileSync("photo.heic")).then(async ({ data, format }) => {
        const error = await loadAsset(".", "missing.jpg").catch((reason) => reason);
        console.log(format, new Response(data).ok, error instanceof ProofsheetError);
      });`,
  });
  const compiler = new Project({ tsConfigFilePath: join(directory, "tsconfig.json") });
  expect(compiler.formatDiagnosticsWithColorAndContext(compiler.getPreEmitDiagnostics())).toBe("");
  await compiler.emit();
  expect(await runCommand(project, process.execPath, join(directory, "use.js"))).toBe("heic true true\n");
}

test("npm install in the Eleventy example builds proofsheet in a fresh clone", {
  timeout: 600_000,
}, async () => {
  const freshClone = createTempDirectory();
  await createClone(freshClone);
  const example = join(freshClone, "examples/eleventy");
  await runCommand(example, "npm", "install", "--prefer-offline", "--engine-strict");
  await runCommand(
    example,
    process.execPath,
    "--input-type=module",
    "--eval",
    'import "proofsheet/eleventy";',
  );
});

test("npm install from a git URL installs a working CLI", { timeout: 600_000 }, async () => {
  await installAndRender(`git+file://${clone}`);
});
