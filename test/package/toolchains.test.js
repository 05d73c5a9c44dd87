// Package managers and runtimes other than npm and Node.js, and bundlers.
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { beforeAll, expect, test } from "vitest";
import { createTempDirectory, getSamplePath, repoRoot } from "../support/files.js";
import { expectQuadrants } from "../support/images.js";
import { packBuild, runCommand } from "./support.js";

const PROGRAM = `
  import { writeFileSync } from "node:fs";
  import { thumbnail } from "proofsheet";
  writeFileSync("out.webp", (await thumbnail("photo.heic")).data);`;
const toolsDirectory = createTempDirectory({
  "package.json": JSON.stringify({ allowScripts: { bun: true, deno: true, pnpm: true } }),
});
const getToolPath = (name) => join(toolsDirectory, "node_modules/.bin", name);
let tarball;

beforeAll(async () => {
  tarball = await packBuild();
  await runCommand(
    toolsDirectory,
    "npm",
    "install",
    "--prefer-offline",
    "pnpm",
    "@yarnpkg/cli-dist",
    "bun",
    "deno",
  );
}, 600_000);

function createProject(files) {
  const project = createTempDirectory({ "package.json": '{"type": "module"}', "main.js": PROGRAM, ...files });
  cpSync(getSamplePath("photo.heic"), join(project, "photo.heic"));
  return project;
}

const expectFailure = (promise, message) =>
  expect(promise).rejects.toMatchObject({ stderr: expect.stringContaining(message) });

test("the documented pnpm add command installs a working package", { timeout: 600_000 }, async () => {
  const project = createProject();
  const [, flag] = /^pnpm add '(.*)'/m.exec(readFileSync(join(repoRoot, "docs/platforms.md"), "utf8"));
  await runCommand(project, getToolPath("pnpm"), "add", flag, tarball);
  await runCommand(project, getToolPath("pnpm"), "install");
  await runCommand(project, process.execPath, "main.js");
  await expectQuadrants(join(project, "out.webp"));
});

test("import under Yarn Plug'n'Play names a setting that fixes it", { timeout: 600_000 }, async () => {
  const project = createProject({ "yarn.lock": "" });
  const registry = (await runCommand(project, "npm", "config", "get", "registry")).trim();
  const variables = [`YARN_NPM_REGISTRY_SERVER=${registry}`, "YARN_ENABLE_IMMUTABLE_INSTALLS=0"];
  const runYarn = (...args) => runCommand(project, "env", ...variables, getToolPath("yarn"), ...args);
  await runYarn("add", `proofsheet@file:${tarball}`);
  await expectFailure(runYarn("node", "main.js"), "yarn config set nodeLinker node-modules");
  await runYarn("config", "set", "nodeLinker", "node-modules");
  await runYarn("install");
  await runYarn("node", "main.js");
  await expectQuadrants(join(project, "out.webp"));
});

test("thumbnail runs under Deno", { timeout: 600_000 }, async () => {
  const project = createProject();
  await runCommand(project, "npm", "install", "--prefer-offline", tarball);
  await runCommand(project, getToolPath("deno"), "run", "--allow-all", "main.js");
  await expectQuadrants(join(project, "out.webp"));
});

test("the CLI under Bun fails with a message to use Node.js", async () => {
  const args = [join(repoRoot, "dist/cli.js"), "thumb", "photo.heic", "-o", "out.webp"];
  await expectFailure(runCommand(createProject(), getToolPath("bun"), ...args), "does not run on Bun");
});

test("importing a bundled proofsheet fails with a message to mark it as external", async () => {
  const project = createProject();
  await build({
    absWorkingDir: project,
    entryPoints: ["main.js"],
    alias: { proofsheet: join(repoRoot, "dist/index.js") },
    outfile: "bundle.js",
    bundle: true,
    platform: "node",
    format: "esm",
    logLevel: "error",
  });
  await expectFailure(runCommand(project, process.execPath, "bundle.js"), "--external:proofsheet");
});
