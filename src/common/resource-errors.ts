// Detects errors that report an exhausted system resource. The file being decoded is not their cause.

/** The cause that an error message states for each errno name. */
export const resourceDescriptions = {
  ENOSPC: "The disk for temporary or output files is full",
  EDQUOT: "The disk quota for temporary or output files is exceeded",
  EMFILE: "The process has too few free file descriptors",
  ENFILE: "The system has too few free file descriptors",
  EAGAIN: "The system cannot start more processes or threads",
  ENOMEM: "The system cannot allocate memory",
} as const;

export type ResourceCode = keyof typeof resourceDescriptions;

/** libuv has no name for EDQUOT, which is 122 on Linux and 69 on macOS. */
const UNNAMED_EDQUOT = /^Unknown system error -(122|69)$/;

/** Returns the errno name if `error`, or an error in its chain of causes, reports an exhausted resource. */
export function getResourceCode(error: unknown): ResourceCode | undefined {
  if (!(error instanceof Error)) return undefined;
  const { code = "", resource } = error as NodeJS.ErrnoException & { resource?: ResourceCode };
  if (Object.hasOwn(resourceDescriptions, code)) return code as ResourceCode;
  if (code === "ERR_WORKER_INIT_FAILED") return parseResourceCode(error.message) ?? "EAGAIN";
  return resource ?? (UNNAMED_EDQUOT.test(code) ? "EDQUOT" : getResourceCode(error.cause));
}

/** Each matches only at the end of a line, where programs print `strerror`, and not in a quoted name or tag. */
const LOG_PATTERNS: [ResourceCode, RegExp][] = [
  ["ENOSPC", /: No space left on device$/],
  ["EDQUOT", /: (Dis[ck] )?quota exceeded$/i],
  ["ENFILE", /: Too many open files in system$|shared object file: Error 23$|\bspawn .* ENFILE$/],
  [
    "EMFILE",
    /: (Too many open files|No file descriptors available)$|shared object file: Error 24$|\bspawn .* EMFILE$/,
  ],
  // Decoders also use EAGAIN to mean that they need more input.
  [
    "EAGAIN",
    /(fork|thread|clone|namespace).*: Resource temporarily unavailable$|: Cannot fork$|\bspawn .* EAGAIN$/i,
  ],
  ["EAGAIN", /Assertion failed: .*uv_thread_create.*$/],
];

/** Returns the errno name that the standard error of a failed process reports, if it is that of an exhausted resource. */
export function parseResourceCode(log = ""): ResourceCode | undefined {
  const lines = log
    .split(/\r?\n/)
    // FFmpeg prints the file's own tags at this level.
    .filter((line) => !line.includes("[info]"))
    .map((line) => line.slice(-500).replace(/( \(\d+\))?\.?$/, ""));
  return LOG_PATTERNS.find(([, pattern]) => lines.some((line) => pattern.test(line)))?.[0];
}
