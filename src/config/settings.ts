// Defines every setting and its default. Users pass one flat object, and each module takes the sections that it reads.

import { isAbsolute } from "node:path";
import * as z from "zod/mini";
import { isObject, mergeDeep } from "../common/objects.ts";
import { GiB, MiB, parseBytes } from "../common/units.ts";
import { parseLocalPath } from "./local-path.ts";
import { collectDefaults, type InputShape, type Resolved, Setting, validateOptions } from "./schema.ts";

/** A count of bytes, or text such as `"512M"`. */
export type Bytes = number | string;

/** The routes that read the served directory. */
const directoryRoutes = [
  "thumbnail",
  "preview",
  "info",
  "content",
  "list",
  "search",
  "raw",
  "stream",
  "events",
  "page",
] as const;
export const routeNames = [...directoryRoutes, "client", "metrics", "upload"] as const;
export type RouteName = (typeof routeNames)[number];

export function hasDirectoryRoutes({ routes }: Pick<ServerSettings, "routes">): boolean {
  return directoryRoutes.some((name) => routes.includes(name));
}

const createTextSchema = () => z.string().check(z.minLength(1));
const createIntegerSchema = (min: number, max = Number.MAX_SAFE_INTEGER) =>
  z.int().check(z.gte(min), z.lte(max));
// A longer timer would overflow and fire at once.
const createDurationSchema = () => createIntegerSchema(1, 2 ** 31 - 1);
const createBytesSchema = () =>
  z.pipe(
    z.transform((value) => (typeof value === "string" ? parseBytes(value) : value)),
    z.int('a size such as 4096 or "512M"').check(z.gte(0)),
  );

const defineOptional = <Value, Input = Value>(schema: () => unknown) =>
  new Setting<Value | undefined, Input>(schema, undefined);
const defineTextList = () => new Setting<string[]>(() => z.array(createTextSchema()), []);
const defineInteger = (defaultValue: number, min = 1, max?: number) =>
  new Setting(() => createIntegerSchema(min, max), defaultValue);
const defineDuration = (defaultValue: number) => new Setting(createDurationSchema, defaultValue);
const defineBytes = (defaultValue: number) => new Setting<number, Bytes>(createBytesSchema, defaultValue);
const defineEnum = <const Name extends string>(...names: [Name, ...Name[]]) =>
  new Setting<Name>(() => z.enum(names), names[0]);
const defineCacheLimits = (memoryEntries: number, diskEntries: number, diskBytes: number) => ({
  memoryEntries: defineInteger(memoryEntries, 0),
  memoryBytes: defineBytes(16 * MiB),
  diskEntries: defineInteger(diskEntries, 0),
  diskBytes: defineBytes(diskBytes),
});

const sections = {
  policy: {
    /** Globs to deny in addition to the default ones. */
    deny: defineTextList(),
    /** Allows names that start with a dot, and a home directory's application data. */
    hidden: new Setting<boolean>(z.boolean, false),
  },
  formats: {
    /** Module URLs or paths of the user's own formats. */
    formats: new Setting<string[], (string | URL)[]>(() => {
      const urlSchema = z.pipe(z.instanceof(URL), z.transform(String));
      return z.array(z.union([createTextSchema(), urlSchema], "a path or URL"));
    }, []),
    limits: {
      /** By format name, or `*` for all: overrides the format's maximum file size. */
      sourceBytes: new Setting<Record<string, number>, Record<string, Bytes>>(
        () => z.record(createTextSchema(), createBytesSchema()),
        {},
      ),
      /** By format name, or `*` for all: overrides the format's timeout. */
      deadlineMs: new Setting<Record<string, number>>(
        () => z.record(createTextSchema(), createDurationSchema()),
        {},
      ),
      /** The maximum size of a file that is passed as bytes, a stream or a request body, in any format. */
      uploadBytes: defineBytes(GiB),
      /** The maximum pixel count of one image or frame. */
      pixels: defineInteger(300_000_000),
      /** The maximum frame count of an animated image. */
      frames: defineInteger(5000),
      archiveEntries: defineInteger(200_000),
      /** The maximum uncompressed size of one archive entry. */
      archiveEntryBytes: defineBytes(256 * MiB),
      /** The maximum that one converter may write for one image. */
      outputBytes: defineBytes(256 * MiB),
      /** A child process and its converters are killed if together they exceed this. */
      residentBytes: defineBytes(4 * GiB),
    },
  },
  assets: {
    /** Whether a web page may load other files. Default: only for a caller who is known to be allowed to read them. */
    assets: defineOptional<boolean>(z.boolean),
  },
  engines: {
    /** "auto" confines every decoder as far as the system allows. "all" requires that, and "office" requires it for LibreOffice. */
    sandbox: defineEnum("auto", "office", "all", "off"),
    /** Further files and directories that sandboxed converters may read. */
    sandboxPaths: new Setting<string[]>(
      () => z.array(z.string().check(z.refine(isAbsolute, "an absolute path"))),
      [],
    ),
    /** Runs each job in a new child process, so that no process sees two files. */
    isolateFiles: new Setting<boolean>(z.boolean, false),
    /** The paths of converters that are not on the PATH. */
    programs: {
      ffmpeg: defineOptional<string>(createTextSchema),
      ffprobe: defineOptional<string>(createTextSchema),
      pdftoppm: defineOptional<string>(createTextSchema),
      dcraw_emu: defineOptional<string>(createTextSchema),
      soffice: defineOptional<string>(createTextSchema),
      chromium: defineOptional<string>(createTextSchema),
      bsdtar: defineOptional<string>(createTextSchema),
      bwrap: defineOptional<string>(createTextSchema),
    },
  },
  pool: {
    /** The maximum number of concurrent jobs. Default: one per core; for `serve` and the library, at least two, within the memory budget, plus two extra slots. */
    concurrency: defineOptional<number>(() => createIntegerSchema(1)),
    /** The memory budget of the process tree. By default, conversions get half of the available memory. */
    memory: defineOptional<number, Bytes>(createBytesSchema),
    /** Child processes and their engines exit after this long without a job. */
    idleMs: defineDuration(60_000),
  },
  redis: {
    /** Runs jobs on workers instead of this machine. */
    redis: defineOptional<string>(() => {
      const isUrl = (url: string) => /^rediss?:\/\/./.test(url) && URL.canParse(url);
      const expected = "a URL such as redis://host:6379 (with any password percent-encoded)";
      return z.string().check(z.refine(isUrl, expected));
    }),
    /** Distinguishes trees that share one Redis. Default: derived from the directory. */
    tree: defineOptional<string>(() =>
      z.string().check(z.regex(/^[\w.-]{1,64}$/, "1 to 64 letters, digits, dots or dashes")),
    ),
  },
  server: {
    host: new Setting(createTextSchema, "127.0.0.1"),
    port: defineInteger(4700, 0, 65_535),
    token: defineOptional<string>(createTextSchema),
    /** Verifies signed URLs. Any other request then needs the token, or an `authorize` hook. */
    secret: defineOptional<string>(createTextSchema),
    /** Other origins whose pages may use the server, such as `https://app.example`. */
    allowOrigins: new Setting<string[]>(() => {
      const isOrigin = (text: string) => /^[a-z][\w+.-]*:\/\/[^\s/?#*@A-Z]+$/.test(text);
      const expected = "an origin such as https://app.example (lower case, no path or *)";
      return z.array(z.string().check(z.refine(isOrigin, expected)));
    }, []),
    /** Host names that the server accepts in addition to its own address. */
    allowedHosts: defineTextList(),
    /** The enabled HTTP routes. */
    routes: new Setting<readonly RouteName[]>(
      () => z.array(z.enum(routeNames)),
      routeNames.filter((name) => name !== "upload"),
    ),
    logLevel: defineEnum("warn", "debug", "info", "error", "silent"),
  },
  cache: {
    /** Default: proofsheet in the user's cache directory. */
    cacheDir: defineOptional<string>(createTextSchema),
    cache: defineCacheLimits(128, 100_000, GiB),
    previewCache: defineCacheLimits(16, 2000, 256 * MiB),
  },
  queue: {
    queue: {
      /** The maximum number of queued and running jobs, and of uploads in progress. */
      admitted: defineInteger(32),
      /** A queued or running job that no caller has waited or polled for this long is canceled. */
      abandonedMs: defineDuration(5000),
      /** An upload that sends less than 16 KiB in this time fails with `timeout`. */
      stalledMs: defineDuration(20_000),
      /** How long a file's error is cached. */
      failureMs: defineDuration(60_000),
    },
  },
};

type Sections = typeof sections;
type FlatSections = Sections["policy"] &
  Sections["formats"] &
  Sections["assets"] &
  Sections["engines"] &
  Sections["pool"] &
  Sections["redis"] &
  Sections["server"] &
  Sections["cache"] &
  Sections["queue"];

export type PolicySettings = Resolved<Sections["policy"]>;
export type FormatSettings = Resolved<Sections["formats"]>;
export type EngineSettings = Resolved<Sections["engines"]>;
export type PoolSettings = Resolved<Sections["pool"]>;
export type RedisSettings = Resolved<Sections["redis"]>;
export type ServerSettings = Resolved<Sections["server"]>;
export type CacheSettings = Resolved<Sections["cache"]>;
export type QueueSettings = Resolved<Sections["queue"]>;
export type ProgramName = keyof EngineSettings["programs"];
export type CacheLimits = CacheSettings["cache"];
export type Limits = FormatSettings["limits"];
/** The only settings sent to a process that parses untrusted files. They include no secret. */
export type ChildSettings = FormatSettings & EngineSettings & Pick<PoolSettings, "memory">;
export type Settings = Resolved<FlatSections>;
/** Settings as users pass them: in a `--config` file, or to the library. */
export type Options = InputShape<FlatSections>;
/** The settings of every function that reads files. `cacheDir` is among them because it is never read as input. */
export type ConversionOptions = InputShape<
  Sections["policy"] & Sections["formats"] & Sections["engines"] & Sections["pool"]
> &
  Pick<Options, "cacheDir">;
export type RedisOptions = InputShape<Sections["redis"]>;

const flatSections: object = Object.assign({}, ...Object.values(sections));

export const defaultSettings = collectDefaults(flatSections) as Settings;

/** Validates `options` and applies the defaults. An unknown option is an error. */
export function resolveSettings(options: Options = {}): Settings {
  if (isObject(options) && Object.keys(options).length === 0) return { ...defaultSettings };
  return mergeDeep(defaultSettings, parsePathSettings(validateOptions(flatSections, options)));
}

/** Converts `file:` URLs in the settings that are local paths, and rejects other URLs. */
function parsePathSettings(options: Partial<Settings>): object {
  const { cacheDir, formats = [], programs = {} } = options;
  // These are imported, so their URLs stay as they are.
  for (const module of formats) if (!module.startsWith("data:")) parseLocalPath(module, "formats");
  const programPaths = Object.entries<string | undefined>(programs).map(([name, path]) => [
    name,
    path && parseLocalPath(path, `programs.${name}`),
  ]);
  return {
    ...options,
    cacheDir: cacheDir && parseLocalPath(cacheDir, "cacheDir", "The cache must be on a mounted disk."),
    programs: Object.fromEntries(programPaths),
  };
}
