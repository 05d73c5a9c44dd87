import { execFile } from "node:child_process";
import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { createTempDirectory, repoRoot } from "../support/files.js";

/** The environment without the variables of the enclosing `npm test`, and with telemetry and update checks off. */
export const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^(npm_(?!config_)|npm_config_local_prefix|INIT_CWD)/.test(name),
    ),
  ),
  DENO_NO_UPDATE_CHECK: "1",
  DO_NOT_TRACK: "1",
  NEXT_TELEMETRY_DISABLED: "1",
  YARN_ENABLE_TELEMETRY: "0",
};

export const runCommand = async (cwd, command, ...args) =>
  (await promisify(execFile)(command, args, { cwd, env })).stdout;

/** Commits the working tree's files to a new repository in `directory`, without node_modules or dist. */
export async function createClone(directory) {
  const listing = await runCommand(
    repoRoot,
    "git",
    "ls-files",
    "-z",
    "--cached",
    "--others",
    "--exclude-standard",
  );
  for (const file of listing.split("\0").filter((path) => path && existsSync(join(repoRoot, path))))
    cpSync(join(repoRoot, file), join(directory, file));
  await runCommand(directory, "git", "init");
  await runCommand(directory, "git", "add", ".");
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
  await runCommand(directory, "git", ...identity, "commit", "-m", "Test");
}

/** Packs the existing build and returns the tarball's path. `npm pack` would rebuild dist/ under other tests. */
export async function packBuild() {
  const tarball = join(createTempDirectory(), "proofsheet.tgz");
  await runCommand(
    repoRoot,
    "tar",
    "-czf",
    tarball,
    "--transform=s,^,package/,",
    "package.json",
    "dist",
    "samples",
  );
  return tarball;
}
