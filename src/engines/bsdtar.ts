// Adapter for libarchive's bsdtar, which reads tar, 7z and RAR. It only lists, or extracts to stdout.
import { randomUUID } from "node:crypto";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { ProofsheetError } from "../common/errors.ts";
import type { DiskFile } from "../common/source.ts";
import { createEncryptedArchiveError } from "../parsers/member.ts";
import { getConverterInputPath } from "../platform/pass-fd.ts";
import { isMac } from "../platform/system.ts";
import type { EngineContext } from "./context.ts";
import { type Converter, type ExitResult, runProgram, startProgram } from "./process.ts";

export interface BsdtarEntry {
  /** UTF-8 if the archive declares an encoding, and otherwise the raw stored bytes. */
  name: Buffer;
  size: number;
  /** False for a directory, link or device. */
  isFile: boolean;
}

/** A listing stops after the entry that reaches one of these limits. */
export interface ListingLimits {
  entries: number;
  nameBytes: number;
  /** The sum of the entries' sizes. */
  dataBytes: number;
}

export interface BsdtarListing {
  entries: BsdtarEntry[];
  /** Whether a limit stopped the listing. */
  isTruncated: boolean;
  /** Why bsdtar did not reach the archive's end. */
  failure?: ProofsheetError;
}

/** bsdtar omits names that its locale cannot encode, and older releases of macOS have no C.UTF-8. */
const env: Record<string, string> = isMac ? { LANG: "en_US.UTF-8" } : {};
/** A line in `ls -l` format: the mode, links, owner, group, size or device, a three-field date, and the name. */
const LISTING_LINE = /^(.)\S{9,10} +\d+ +\S+ +\S+ +(\d+)(?:,\d+)? \S+ +\S+ +\S+ ([^\r]*)/;
const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

// bsdtar exits with 1 for every failure and warning, so these patterns turn its text into codes.
const ENCRYPTED = /encrypted, but currently not|Encryption is not supported|encryption support unavailable/;
const MISSING_CODEC =
  /support unavailable|Unsupported (compression|filter|window)|Unknown codec|unable to run program|codec is unsupported/i;
const IGNORABLE_WARNING =
  /(can't|cannot) be converted|Can't translate|unreadable filename|Error exit delayed|Ignoring (malformed|unknown)/i;
/** bsdtar detects any list of words as an mtree file, which describes files but contains none. */
const NOT_AN_ARCHIVE = /Unrecognized archive format|mtree/;

/** A file, in which bsdtar can seek, or a function that opens a stream at its start. */
type ArchiveInput = DiskFile | (() => AsyncIterable<Buffer>);

/** Lists the entries of `input`. A compressed file that contains no archive has no `entries` and no `failure`. */
export async function listArchive(
  input: ArchiveInput,
  limits: ListingLimits,
  context: EngineContext,
): Promise<BsdtarListing> {
  const entries: BsdtarEntry[] = [];
  const ambiguousIndexes = new Set<number>();
  let isTruncated = false;
  let [nameBytes, dataBytes] = [0, 0];
  const { exitCode, stderr } = await readListing("-tvf", input, context, (lines, partialLine) => {
    for (const line of lines) {
      const parsed = isTruncated ? undefined : parseListingLine(line);
      if (!parsed) continue;
      const { isAmbiguous, ...entry } = parsed;
      if (isAmbiguous) ambiguousIndexes.add(entries.length);
      entries.push(entry);
      nameBytes += entry.name.length;
      dataBytes += entry.size;
      isTruncated =
        entries.length >= limits.entries || nameBytes > limits.nameBytes || dataBytes > limits.dataBytes;
    }
    // bsdtar terminates a line only after skipping that entry's data, which may be gigabytes.
    return isTruncated || dataBytes + (parseListingLine(partialLine)?.size ?? 0) > limits.dataBytes;
  });
  if (ambiguousIndexes.size > 0) await resolveNames(entries, ambiguousIndexes, input, context);
  const messages = parseMessages(stderr, entries);
  if (typeof input === "function" && NOT_AN_ARCHIVE.test(messages))
    return { entries: [], isTruncated: false };
  const hasFailed = !isTruncated && exitCode !== 0 && !hasOnlyIgnorableWarnings(messages);
  return { entries, isTruncated, failure: hasFailed ? toArchiveError(messages) : undefined };
}

/** Replaces the names at `indexes` with those of the plain listing, whose lines contain nothing else. */
async function resolveNames(
  entries: BsdtarEntry[],
  indexes: Set<number>,
  input: ArchiveInput,
  context: EngineContext,
): Promise<void> {
  const pendingIndexes = new Set(indexes);
  let index = 0;
  await readListing("-tf", input, context, (lines) => {
    for (const line of lines) {
      if (pendingIndexes.delete(index)) (entries[index] as BsdtarEntry).name = unescapeName(line);
      index++;
    }
    return pendingIndexes.size === 0;
  });
}

/** Passes the lines of a listing to `onLines` in batches, and stops bsdtar when that returns true. */
async function readListing(
  flags: "-tf" | "-tvf",
  input: ArchiveInput,
  context: EngineContext,
  onLines: (lines: string[], partialLine: string) => boolean,
): Promise<ExitResult> {
  const file = typeof input === "function" ? undefined : input;
  const args = ["--numeric-owner", flags, file ? getConverterInputPath(file) : "-"];
  const converter = startProgram("bsdtar", args, context, { input: file, env });
  const { child } = converter;
  const { stop, ended } = createStopHandle(converter);
  // bsdtar would scan the remainder of a corrupt tar file for another header.
  child.stderr?.on("data", (text: string) => /Retrying\.\.\.$/m.test(text) && stop());
  let readError: unknown;
  async function* readBlocks() {
    try {
      if (typeof input === "function") yield* input();
    } catch (error) {
      readError = error;
    }
  }
  // bsdtar may close stdin at any point; its exit status determines the result.
  const inputWritten = pipeline(readBlocks(), child.stdin as Writable).catch(() => {});

  let partialLine = "";
  for await (const text of child.stdout?.setEncoding("latin1") ?? []) {
    const lines = (partialLine + text).split(/\r?\n/);
    partialLine = lines.pop() as string;
    if (onLines(lines, partialLine)) stop();
  }
  if (partialLine) onLines([partialLine], "");
  const [exit] = await Promise.all([ended, inputWritten]);
  if (readError) throw readError;
  return exit;
}

/** Extracts the data of `target`, which is one of `entries`. */
export async function extractEntry(
  file: DiskFile,
  entries: BsdtarEntry[],
  target: BsdtarEntry,
  context: EngineContext,
): Promise<Buffer> {
  // A name matches every entry with that path or under it, and a tar file may contain duplicate names.
  const path = getNormalizedPath(target);
  const selected = entries.filter((entry) => entry.isFile && getNormalizedPath(entry).startsWith(path));
  const start = sumEntrySizes(selected.slice(0, selected.indexOf(target)));
  const isFirst = selected[0] === target;
  const { limits } = context.settings;
  const outputBytes = Math.min(limits.outputBytes, isFirst ? target.size : sumEntrySizes(selected));
  const settings = { ...context.settings, limits: { ...limits, outputBytes } };

  // The name is passed in a file, since arguments must be UTF-8. It is a pattern, so its wildcards are escaped.
  const patternFile = join(context.tempDir, randomUUID());
  await writeFile(patternFile, `${target.name.toString("latin1").replace(/[\\*?[^$]/g, "\\$&")}\0`, "latin1");
  const fastRead = isFirst ? ["--fast-read"] : [];
  const args = ["--null", "-T", patternFile, ...fastRead, "-xOf", getConverterInputPath(file)];
  const exit = await runProgram("bsdtar", args, { ...context, settings }, { input: file, env }).finally(() =>
    rm(patternFile, { force: true }),
  );
  const bytes = exit.stdout.subarray(start, start + target.size);
  const messages = parseMessages(exit.stderr, selected);
  if (bytes.length < target.size || (exit.exitCode !== 0 && !hasOnlyIgnorableWarnings(messages)))
    throw toArchiveError(messages);
  return bytes;
}

/** Whether the first file of a 7z archive is encrypted. Only an extraction attempt can detect this. */
export async function needsPassword(
  file: DiskFile,
  entries: BsdtarEntry[],
  context: EngineContext,
): Promise<boolean> {
  const args = ["-xOf", getConverterInputPath(file)];
  const converter = startProgram("bsdtar", args, context, { input: file, env });
  const { stop, ended } = createStopHandle(converter);
  converter.child.stdout?.on("data", stop);
  converter.child.stderr?.on("data", (text: string) => text.includes("\n") && stop());
  return ENCRYPTED.test(parseMessages((await ended).stderr, entries));
}

/** Reports termination by `stop` as an ordinary bsdtar failure, with exit code 1. */
function createStopHandle({ child, exited }: Converter): { stop(): void; ended: Promise<ExitResult> } {
  const ended = exited.catch((error: ProofsheetError) => {
    if (!child.killed || error.retryable !== "killed") throw error;
    return { exitCode: 1, stderr: error.detail ?? "" };
  });
  ended.catch(() => {});
  return { stop: () => child.kill("SIGKILL"), ended };
}

/** `isAmbiguous` is set if the line does not determine where the name ends and a link's target starts. */
function parseListingLine(line: string): (BsdtarEntry & { isAmbiguous: boolean }) | undefined {
  const [, type, size, nameField] = LISTING_LINE.exec(line) ?? [];
  if (nameField === undefined) return undefined;
  // A hard link in RAR is listed as an empty file.
  const separator = type === "l" ? " -> " : " link to ";
  const isLink = type === "l" || type === "h";
  const nameEnd = isLink || (type === "-" && size === "0") ? nameField.indexOf(separator) : -1;
  const isAmbiguous = nameEnd >= 0 && (!isLink || nameField.lastIndexOf(separator) > nameEnd);
  const escapedName = nameEnd < 0 ? nameField : nameField.slice(0, nameEnd);
  const directorySuffix = type === "d" && !escapedName.endsWith("/") ? "/" : "";
  const isFile = type === "-";
  const name = unescapeName(escapedName + directorySuffix);
  return { name, size: isFile ? Number(size) : 0, isFile, isAmbiguous };
}

/** `escapedName` has one character for each byte. */
function unescapeName(escapedName: string): Buffer {
  const name = escapedName.replace(/\\([0-7]{3}|.)/g, (_, code: string) =>
    code.length === 3 ? String.fromCharCode(Number.parseInt(code, 8)) : (ESCAPES[code] ?? code),
  );
  return Buffer.from(name, "latin1");
}

/** Removes the name of one of the `entries` from the start of each line, so that no pattern matches in a name. */
function parseMessages(stderr: string, entries: BsdtarEntry[]): string {
  if (stderr === "") return "";
  const names = new Set(entries.map(({ name }) => name.toString("latin1")));
  return stderr.replace(/^.+/gm, (line) => {
    const nameEnd = Array.from(line.matchAll(/: /g), ({ index }) => index).findLast((index) => {
      const prefix = unescapeName(Buffer.from(line.slice(0, index)).toString("latin1")).toString("latin1");
      return names.has(prefix) || names.has(prefix.replace(/^bsdtar(\.exe)?: /, ""));
    });
    return nameEnd === undefined ? line : line.slice(nameEnd + ": ".length);
  });
}

/** Normalizes the name as bsdtar does for matching, with a trailing slash. */
function getNormalizedPath({ name }: BsdtarEntry): string {
  const parts = name.toString("latin1").split("/");
  return `${parts.filter((part) => part !== "" && part !== ".").join("/")}/`;
}

export function sumEntrySizes(entries: BsdtarEntry[]): number {
  return entries.reduce((sum, { size }) => sum + size, 0);
}

function hasOnlyIgnorableWarnings(stderr: string): boolean {
  return stderr !== "" && stderr.split("\n").every((line) => !line.trim() || IGNORABLE_WARNING.test(line));
}

function toArchiveError(detail: string): ProofsheetError {
  if (ENCRYPTED.test(detail)) return createEncryptedArchiveError();
  const message = "The archive is compressed in a way that bsdtar cannot read.";
  if (MISSING_CODEC.test(detail)) return new ProofsheetError("unsupported", message, { detail });
  return new ProofsheetError("corrupt", "The archive is corrupt or truncated.", { detail });
}
