import { existsSync, readdirSync, readFileSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { escapeMarkup } from "../common/escape.ts";
import { getHomeDirectory, isWindows, tryOrUndefined } from "./system.ts";

const RECHECK_INTERVAL_MS = 2000;
const CONFIGURED_PATH = /<(?:dir|cachedir|include)\b[^>]*>~?\/[^<]+/g;
const INCLUDE = 'include ignore_missing="yes"';

/** Set once `usePrivateFontCache` has replaced the user's config file in the environment. */
let privateConfig: { file: string; userFile?: string } | undefined;
let lastCheck = { changedAt: 0, checkedAt: -Infinity };
/**
 * Caches each directory's subdirectories and links by its mtime. Reading thousands of entries on every check would block
 * requests.
 */
const directoryCache = new Map<string, { mtimeMs: number; paths: string[]; linkTargets: string[] }>();

/** Returns when a font was last installed or removed, in ms since the epoch. The result is cached for two seconds. */
export function getFontsChangeTime(): number {
  if (performance.now() - lastCheck.checkedAt > RECHECK_INTERVAL_MS)
    lastCheck = {
      changedAt: Math.max(...listFontDirectories().map(getLatestMtime)),
      checkedAt: performance.now(),
    };
  return lastCheck.changedAt;
}

/** Lists the fonts, fontconfig's configuration and its caches, and the targets of links among them. */
export function listFontPaths(): string[] {
  const { FONTCONFIG_PATH = "", XDG_CONFIG_HOME } = process.env;
  const home = getHomeDirectory();
  const userDirectory = join(XDG_CONFIG_HOME || join(home, ".config"), "fontconfig");
  const configDirectories = [
    "/etc/fonts",
    userDirectory,
    ...FONTCONFIG_PATH.split(delimiter).filter(isAbsolute),
  ];
  const configFiles = [
    findUserConfigFile() ?? [],
    join(home, ".fonts.conf"),
    ...configDirectories.flatMap(listConfigFiles),
  ].flat();
  const configuredPaths = configFiles
    .flatMap(
      (file) =>
        (existsSync(file) && tryOrUndefined(() => readFileSync(file, "utf8").match(CONFIGURED_PATH))) || [],
    )
    .map((element) => element.slice(element.indexOf(">") + 1).replace(/^~/, home));
  getFontsChangeTime();
  const linkTargets = [...directoryCache.values()].flatMap(({ linkTargets }) => linkTargets);
  const caches = ["/var/cache/fontconfig", getUserCacheDirectory()];
  return [
    ...listFontDirectories(),
    userDirectory,
    ...configFiles,
    ...configuredPaths,
    ...linkTargets,
    ...caches,
  ].filter((path) => !join(home, "/").startsWith(join(path, "/")));
}

/** Omits the links in the system's conf.d, which enable the distribution's rules and name no other directory. */
function listConfigFiles(directory: string): string[] {
  const entries = tryOrUndefined(() => readdirSync(join(directory, "conf.d"), { withFileTypes: true })) ?? [];
  const names = entries.flatMap((entry) =>
    directory === "/etc/fonts" && entry.isSymbolicLink() ? [] : `conf.d/${entry.name}`,
  );
  return ["fonts.conf", "local.conf", ...names].map((name) => join(directory, name));
}

/**
 * A converter has its own home directory, so fontconfig would miss the user's fonts. If there are any, this writes a
 * config file that adds them to the system's, and returns its path.
 */
export function writeFontConfig(tempDir: string): string | undefined {
  const userConfigFile = findUserConfigFile();
  const directories = listUserFontDirectories().filter(existsSync);
  if (isWindows || (!userConfigFile && directories.length === 0)) return undefined;
  return writeConfigFile(join(tempDir, "fonts.conf"), [
    ...["fonts.conf", userConfigFile ?? []].flat().map((path) => formatElement(INCLUDE, path)),
    ...directories.map((path) => formatElement("dir", path)),
    // Without the user's cache, each start would rescan every font.
    formatElement("cachedir", getUserCacheDirectory()),
  ]);
}

export const getPrivateFontCachePath = (tempDir: string) => join(tempDir, "font-cache");

/** Makes this process's fontconfig write its cache into `tempDir`. It still reads the shared caches. */
export function usePrivateFontCache(tempDir: string): void {
  const userFile = findUserConfigFile();
  const configFile = userFile ?? "/etc/fonts/fonts.conf";
  // Without a config file, fontconfig uses built-in defaults, which ours would replace.
  if (!existsSync(configFile)) return;
  const elements = [
    formatElement("cachedir", getPrivateFontCachePath(tempDir)),
    formatElement(INCLUDE, configFile),
  ];
  const file = writeConfigFile(join(tempDir, "private-fonts.conf"), elements);
  if (!file) return;
  privateConfig = { file, userFile };
  process.env.FONTCONFIG_FILE = file;
}

function findUserConfigFile(): string | undefined {
  const { FONTCONFIG_FILE = "fonts.conf", FONTCONFIG_PATH = "" } = process.env;
  if (FONTCONFIG_FILE === privateConfig?.file) return privateConfig.userFile;
  return [FONTCONFIG_FILE, ...FONTCONFIG_PATH.split(delimiter).map((path) => join(path, FONTCONFIG_FILE))]
    .filter(isAbsolute)
    .find(existsSync);
}

function getUserCacheDirectory(): string {
  return join(process.env.XDG_CACHE_HOME || join(getHomeDirectory(), ".cache"), "fontconfig");
}

function formatElement(tag: string, path: string): string {
  return `<${tag}>${escapeMarkup(path)}</${tag.split(" ")[0]}>`;
}

/** Writes `file` only once, since a converter may be reading it. Returns `undefined` if it could not be written. */
function writeConfigFile(file: string, elements: string[]): string | undefined {
  tryOrUndefined(() => writeFileSync(file, `<fontconfig>${elements.join("")}</fontconfig>`, { flag: "wx" }));
  return existsSync(file) ? file : undefined;
}

/** Lists the directories of every OS, since a missing one costs only a failed system call. */
function listFontDirectories(): string[] {
  const { LOCALAPPDATA, WINDIR } = process.env;
  return [
    ...["/etc/fonts", "/usr/share/fonts", "/usr/local/share/fonts", "/Library/Fonts"],
    ...listUserFontDirectories(),
    ...(WINDIR ? [join(WINDIR, "Fonts")] : []),
    ...(LOCALAPPDATA ? [join(LOCALAPPDATA, "Microsoft/Windows/Fonts")] : []),
  ];
}

function listUserFontDirectories(): string[] {
  return [
    ...[".fonts", "Library/Fonts"].map((name) => join(getHomeDirectory(), name)),
    join(process.env.XDG_DATA_HOME || join(getHomeDirectory(), ".local/share"), "fonts"),
  ];
}

function getLatestMtime(directory: string): number {
  const mtimeMs = tryOrUndefined(() => statSync(directory, { throwIfNoEntry: false }))?.mtimeMs;
  if (mtimeMs === undefined) return 0;
  let subdirectories = directoryCache.get(directory);
  if (subdirectories?.mtimeMs !== mtimeMs) {
    const entries = tryOrUndefined(() => readdirSync(directory, { withFileTypes: true })) ?? [];
    subdirectories = {
      mtimeMs,
      paths: entries.flatMap((entry) => (entry.isDirectory() ? join(directory, entry.name) : [])),
      linkTargets: entries
        .filter((entry) => entry.isSymbolicLink() && directory !== "/etc/fonts/conf.d")
        .flatMap(({ name }) => tryOrUndefined(() => realpathSync.native(join(directory, name))) ?? []),
    };
    directoryCache.set(directory, subdirectories);
  }
  // A future mtime would mask every real change until then.
  return Math.max(
    mtimeMs > Date.now() + RECHECK_INTERVAL_MS ? 0 : mtimeMs,
    ...subdirectories.paths.map(getLatestMtime),
  );
}
