// Sets up a checkout for `npm start`, `npm test` or `prepare`, without a POSIX shell. On Unix the first two run setup.sh.
// On Windows it installs no converters: `serve` and `doctor` print the winget command for each that is missing.
import { spawnSync } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

if (process.argv[2] === "prepare") {
  // npm runs `prepare` for `npm pack` and for a `file:` dependency without installing this package's dependencies.
  if (!existsSync("node_modules/esbuild")) installDependencies();
  runCommand(process.execPath, ["scripts/build.mjs"]);
} else if (process.platform === "win32") {
  if (getModifiedTime("node_modules/.package-lock.json") <= getModifiedTime("package-lock.json"))
    installDependencies();
  runCommand(process.execPath, ["scripts/build.mjs"]);
} else {
  runCommand("sh", ["scripts/setup.sh", ...process.argv.slice(2)]);
}

function installDependencies() {
  // The flags override options inherited from an outer npm, whose stdout may be parsed (`npm pack --json`).
  const command = "npm ci --ignore-scripts --include=dev --include=optional --no-dry-run --no-global";
  runCommand(command, [], { shell: true, stdio: ["ignore", process.stderr, "inherit"] });
}

function getModifiedTime(file) {
  return statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
}

function runCommand(program, args, options) {
  const { status, error } = spawnSync(program, args, { stdio: "inherit", ...options });
  if (error) throw error;
  if (status !== 0) process.exit(status ?? 1);
}
