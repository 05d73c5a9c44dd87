import { randomUUID } from "node:crypto";
import { posix } from "node:path";
import { throwParserError, toUnexpectedError } from "../common/decode-errors.ts";
import { ProofsheetError } from "../common/errors.ts";
import type { JobResources } from "../common/job-resources.ts";
import { parentSourceStubs, type Source } from "../common/source.ts";
import { formatBytes, KiB } from "../common/units.ts";
import type { FormatSettings } from "../config/settings.ts";
import { createLazyImport } from "../platform/lazy-import.ts";
import { detectArchiveKind, isZip } from "./archive/kinds.ts";
import { type Format, getExtension, type Sniff } from "./format.ts";
import { signatures } from "./image/signatures.ts";
import { isText } from "./is-text.ts";

const importFileType = createLazyImport(() => import("file-type/core"));
const importZip = createLazyImport(() => import("../parsers/zip.ts"));

const HEAD_BYTES = 8 * KiB;
const MAX_DETECTION_ZIP_NAMES = 5000;

/** Returns the first of `formats` that the file's content matches. Throws `unsupported` if there is none. */
export async function detectFormat(
  source: Source,
  formats: Format[],
  settings: FormatSettings,
): Promise<Format> {
  try {
    const sniff = await sniffFile(source, settings);
    for (const format of formats) if (await format.matches(sniff)) return format;
  } catch (error) {
    throw toUnexpectedError(error);
  }
  throw new ProofsheetError("unsupported", "proofsheet cannot render this kind of file.");
}

/** Returns the MIME type that file-type detects from the first bytes of `source`, if any. */
export async function sniffMimeType(source: Source): Promise<string | undefined> {
  const { fileTypeFromBuffer } = await importFileType();
  return (await fileTypeFromBuffer(await source.read(0, HEAD_BYTES)).catch(() => undefined))?.mime;
}

/**
 * Like `detectFormat`, for the start of an upload that is still in progress. Returns `undefined` if detection needs
 * more data.
 */
export async function detectFormatFromPrefix(
  start: Pick<Source, "path" | "size" | "read">,
  formats: Format[],
  settings: FormatSettings,
): Promise<Format | "unsupported" | undefined> {
  let needsMore = false;
  async function readAvailable(position: number, length: number): Promise<Buffer> {
    needsMore ||= position + length > start.size;
    if (needsMore) throw new ProofsheetError("busy", "The requested byte range has not been received yet.");
    return start.read(position, length);
  }
  const placeholderVersion = { size: Number.MAX_SAFE_INTEGER, mtimeMs: 0, changeToken: randomUUID() };
  const stubs = { ...parentSourceStubs, isUnchanged: async () => true, close() {} };
  const source = { ...start, ...placeholderVersion, ...stubs, read: readAvailable };
  const detected = await detectFormat(source, formats, settings).catch(({ code }: ProofsheetError) =>
    code === "unsupported" ? code : undefined,
  );
  return needsMore ? undefined : detected;
}

export function getMaxSourceBytes(format: Format, { limits }: FormatSettings): number {
  return limits.sourceBytes[format.name] ?? limits.sourceBytes["*"] ?? format.maxBytes;
}

/**
 * Returns the resources that a job on this file needs to start. Throws `too-large` if `size` exceeds the format's
 * limit.
 */
export function getJobResources(format: Format, size: number, settings: FormatSettings): JobResources {
  const { limits } = settings;
  const maxBytes = getMaxSourceBytes(format, settings);
  if (size > maxBytes) {
    const limit = `limits.sourceBytes.${format.name} allows ${formatBytes(maxBytes)}`;
    throw new ProofsheetError("too-large", `The file is ${formatBytes(size)}; ${limit}.`);
  }
  return {
    workerType: format.workerType ?? "general",
    memory: format.memory,
    timeoutMs: limits.deadlineMs[format.name] ?? limits.deadlineMs["*"] ?? format.deadlineMs,
  };
}

async function sniffFile(source: Source, settings: FormatSettings): Promise<Sniff> {
  const head = await source.read(0, HEAD_BYTES);
  const name = posix.basename(source.path).toLowerCase();
  const isTextFile = isText(head);
  const isZipFile = isZip(head);
  let names: Promise<string[]> | undefined;
  return {
    head,
    name,
    extension: getExtension(name),
    isText: isTextFile,
    // A ZIP's kind depends on its central directory, at the end of the file; `head` alone is not conclusive.
    type: isTextFile ? undefined : isZipFile ? "zip" : await detectFileType(head),
    source,
    zipNames() {
      names ??= isZipFile ? readZipNames(source, settings) : Promise.resolve([]);
      return names;
    },
  };
}

/** The `file-type` package is slow to load, so it is used only if no built-in signature matches. */
async function detectFileType(head: Buffer): Promise<string | undefined> {
  if (detectArchiveKind(head) === "tar") return "tar";
  if (head.toString("latin1", 0, 5) === "%PDF-") return "pdf";
  const [name] = Object.entries(signatures).find(([, matches]) => matches(head)) ?? [];
  if (name) return name;
  const { fileTypeFromBuffer } = await importFileType();
  return (await fileTypeFromBuffer(head).catch(throwParserError))?.ext;
}

async function readZipNames(source: Source, settings: FormatSettings): Promise<string[]> {
  const { openZip } = await importZip();
  const names: string[] = [];
  for await (const member of (await openZip(source, settings.limits)).members)
    if (names.push(member.name) >= MAX_DETECTION_ZIP_NAMES) break;
  return names;
}
