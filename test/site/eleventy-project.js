import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { DomUtils, parseDocument } from "htmlparser2";
import { createTempDirectory, repoRoot, writeFiles } from "../support/files.js";

export const ELEVENTY = join(repoRoot, "node_modules/@11ty/eleventy/cmd.cjs");

export function createEleventyProject(files = {}) {
  const cwd = createTempDirectory();
  writeFiles(cwd, { "package.json": "{}", ...files });
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(repoRoot, join(cwd, "node_modules/proofsheet"));
  symlinkSync(join(repoRoot, "node_modules/@11ty"), join(cwd, "node_modules/@11ty"));
  const options = { cwd, env: { ...process.env, XDG_CACHE_HOME: createTempDirectory() } };
  const read = (path) => readFileSync(join(cwd, "_site", path), "utf8");
  return {
    options,
    cwd,
    read,
    build: (...flags) => promisify(execFile)(process.execPath, [ELEVENTY, ...flags], options),
    listOutputPaths: () => readdirSync(join(cwd, "_site"), { recursive: true }),
    tags: (path, name) =>
      DomUtils.getElementsByTagName(name, parseDocument(read(path))).map(({ attribs }) => attribs),
  };
}

export const createConfigSource = (body) => `import { HtmlBasePlugin } from "@11ty/eleventy";
  import proofsheet from "proofsheet/eleventy";
  export default function (config) { ${body} }`;

/** Copies examples/eleventy into a new project. */
export function createExampleProject() {
  const project = createEleventyProject();
  const filter = (path) => !/eleventy\/(?:node_modules|_site|derived)$/.test(path);
  cpSync(join(repoRoot, "examples/eleventy"), project.cwd, { recursive: true, filter });
  return project;
}
