// What a sandboxed child may read besides its input: code, libraries and fonts.
import { existsSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { resolvePackageFile } from "../../common/package.ts";
import { getLibraryPaths } from "../environment.ts";
import { listFontPaths } from "../fonts.ts";
import { getHomeDirectory, tryOrUndefined } from "../system.ts";

const prefixEach = (directory: string, names: string) =>
  names.split(" ").map((name) => join(directory, name));

/** Not all of /usr, since container images keep applications and their secrets in /usr/src. */
const SYSTEM_PATHS = [
  ...["/", "/usr", "/usr/local"].flatMap((prefix) => prefixEach(prefix, "bin sbin lib lib64 libexec")),
  ...["/usr/share", "/usr/local/share", "/nix/store", "/gnu/store"],
  ...prefixEach(
    "/etc",
    `alternatives ld.so.cache ld-musl-x86_64.path ld-musl-aarch64.path localtime os-release`,
  ),
];

export const PROCESS_DIRECTORY = "/proc";

/** Hardware details and resource limits. The rest of /proc describes other processes. */
export const KERNEL_PATHS = [
  ...prefixEach(PROCESS_DIRECTORY, "self cpuinfo meminfo loadavg stat"),
  ...prefixEach("/sys", "devices/system/cpu fs/cgroup"),
  ...prefixEach("/dev", "urandom random zero"),
];

/**
 * Lists the paths that a child may read.
 * @param programs The real paths of the converters that it may start.
 * @param extraPaths Further paths that they need.
 * @param privatePaths Directories that stay unreadable even if they are beneath such a path.
 */
export function listReadablePaths(
  programs: string[],
  extraPaths: string[],
  privatePaths: string[],
): string[] {
  const paths = [
    ...SYSTEM_PATHS,
    ...getLibraryPaths("LD_LIBRARY_PATH"),
    ...listLibraryDirectories(),
    ...[process.execPath, ...programs].flatMap(listInstallationPaths),
    ...listPackagePaths(),
  ];
  const excludedPaths = [getHomeDirectory(), ...privatePaths].filter((path) => path !== "/");
  const outermostPaths = [...new Set(paths)].filter(
    (path) => !SYSTEM_PATHS.some((other) => isBeneath(other, path)),
  );
  const readablePaths = outermostPaths.flatMap((path) => subtractPaths(path, excludedPaths));
  return [
    ...readablePaths,
    // These are allowed even if they are served, since a job would otherwise fail or use another font.
    ...[resolvePackageFile("dist"), resolvePackageFile("package.json"), ...extraPaths],
    ...new Set(
      listFontPaths().filter(
        (path) => !readablePaths.some((other) => isBeneath(other, path)) && existsSync(path),
      ),
    ),
  ];
}

/** Whether `path` is strictly inside `directory`. */
export function isBeneath(directory: string, path: string): boolean {
  return path !== directory && path.startsWith(directory === "/" ? "/" : `${directory}/`);
}

/** Returns paths that together cover `path`, except for `excludedPaths`. Landlock has no rule that denies. */
function subtractPaths(path: string, excludedPaths: string[]): string[] {
  const realPath = tryOrUndefined(() => existsSync(path) && realpathSync.native(path));
  if (!realPath || excludedPaths.includes(realPath)) return [];
  if (!excludedPaths.some((excludedPath) => isBeneath(realPath, excludedPath))) return [path];
  // A rule for a link would apply to its target, which may be anywhere.
  const entries = tryOrUndefined(() => readdirSync(realPath, { withFileTypes: true })) ?? [];
  return entries.flatMap((entry) =>
    entry.isSymbolicLink() ? [] : subtractPaths(join(realPath, entry.name), excludedPaths),
  );
}

/** The directories that the dynamic linker searches besides the system's. */
function listLibraryDirectories(): string[] {
  const files = tryOrUndefined(() => readdirSync("/etc/ld.so.conf.d")) ?? [];
  return ["/etc/ld.so.conf", ...files.map((name) => `/etc/ld.so.conf.d/${name}`)].flatMap(
    (file) => tryOrUndefined(() => readFileSync(file, "utf8").match(/^\/\S+/gm)) ?? [],
  );
}

/** Lists a program and its libraries, but not its prefix, which may be a home directory. */
function listInstallationPaths(program: string): string[] {
  const homebrewPrefix = /^.*(?=\/Cellar\/)/.exec(program)?.[0];
  const prefixes = [dirname(dirname(program)), homebrewPrefix ?? []].flat();
  return [program, ...prefixes.flatMap((prefix) => prefixEach(prefix, "lib Cellar share/poppler etc/fonts"))];
}

/** Lists the node_modules directories from which this package's dependencies load. Package managers link them. */
function listPackagePaths(): string[] {
  const manifestPath = resolvePackageFile("package.json");
  const requireModule = createRequire(manifestPath);
  const directories = (requireModule.resolve.paths("sharp") ?? []).filter(
    (path) => path.endsWith("/node_modules") && existsSync(path),
  );
  const { dependencies, optionalDependencies } = requireModule(manifestPath);
  return Object.keys({ ...dependencies, ...optionalDependencies }).flatMap((name) => {
    const directory = directories.find((path) => existsSync(join(path, name)));
    if (!directory) return [];
    const realPath = realpathSync.native(join(directory, name));
    return [directory, /^.*?\/node_modules(?=\/)/.exec(realPath)?.[0] ?? realPath];
  });
}
