import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { getErrorMessage } from "../common/errors.ts";
import { mergeDeep } from "../common/objects.ts";
import { createParameterError } from "../common/parameter-error.ts";
import { parseLocalPath } from "../config/local-path.ts";
import { type Options, resolveSettings, type Settings } from "../config/settings.ts";
import { isPath } from "../platform/system.ts";

/** Invalid command-line usage. The exit status is 2. */
export class UsageError extends Error {}

/** The flags that are settings, and the `config` file that supplies the other settings. */
export type SettingFlags = Options & { config?: string };

/** Returns a `UsageError` with the message of `createParameterError`. It is printed as text even with `--json`. */
export function createFlagError(...args: Parameters<typeof createParameterError>): UsageError {
  return new UsageError(createParameterError(...args).message);
}

export function createIntegerParser(flagName: string): (text: string) => number {
  return (text) => {
    if (!/^\d+$/.test(text)) throw createFlagError(flagName, "a non-negative integer", text);
    return Number(text);
  };
}

/** Returns a parser for `a,b`, or `none` for an empty list. */
export function createListParser<Item>(parseItem: (text: string) => Item): (text: string) => Item[] {
  return (text) => (text === "none" ? [] : text.split(",").map((item) => parseItem(item.trim())));
}

/** Returns non-integer `text` unchanged, so that the option's own validation rejects it by name. */
export function parseIntegerOrText(text: string): number | string {
  return /^\d+$/.test(text) ? Number(text) : text;
}

/** Parses `80`, or `avif=50,webp=80`. */
export function parseQuality(text: string): unknown {
  if (!text.includes("=")) return parseIntegerOrText(text);
  const pairs = createListParser((pair) => pair.split("="))(text);
  return Object.fromEntries(pairs.map(([type, ...value]) => [type, parseIntegerOrText(value.join("="))]));
}

/** Creates the commander parser for a flag whose value is a local path. */
export function createPathParser(flagName: string): (value: string) => string {
  return (value) => parseLocalPath(value, flagName);
}

/** Merges `flags` over the settings in the `config` file. The caller must first remove command-specific flags. */
export function loadOptions({ config, ...flags }: SettingFlags): Options {
  return mergeDeep(config === undefined ? {} : readConfig(config), flags);
}

/** Reads the JSON settings in `file`, and resolves their relative paths against its directory. */
function readConfig(file: string): Options {
  let options: Options;
  let settings: Settings;
  try {
    options = JSON.parse(new TextDecoder().decode(readFileSync(file)));
    settings = resolveSettings(options);
  } catch (error) {
    // A syntax error may quote the file, which may contain the token.
    const quotesContent = error instanceof SyntaxError && error.message.includes('"');
    throw new UsageError(`${file}: ${quotesContent ? "Invalid JSON." : getErrorMessage(error)}`);
  }
  const resolveFromConfig = (path: string) => resolve(dirname(file), path);
  const programs = Object.entries(settings.programs as Record<string, string>);
  return {
    ...options,
    cacheDir: settings.cacheDir && resolveFromConfig(settings.cacheDir),
    formats: options.formats?.map((module) =>
      /^(file|data):/.test(`${module}`) ? module : resolveFromConfig(`${module}`),
    ),
    programs: Object.fromEntries(
      programs.map(([name, path]) => [name, isPath(path) ? resolveFromConfig(path) : path]),
    ),
  };
}
