// The drawing and legacy document kinds that LibreOffice imports. The server process loads this table.

import type { PinnedExtension } from "../../engines/libreoffice/filters.ts";
import { isCompound, readCompoundNames } from "../../parsers/compound-names.ts";
import { decompressGzipHead, isGzipped } from "../../parsers/gzip.ts";
import { isZip } from "../archive/kinds.ts";
import { defineExtensions, type Extensions, type Sniff } from "../format.ts";

/** An importable file kind. It is detected by any one of `start`, `stream` and `member`. */
export interface ImportKind {
  filter: PinnedExtension;
  extensions: Extensions;
  /** Matches the file's first bytes, decoded as Latin-1. */
  start?: RegExp;
  /** Matches a top-level stream name of a compound file. */
  stream?: RegExp;
  /** Matches a member name of a ZIP archive. */
  member?: RegExp;
  /** Set if a file with the same stream but none of these extensions belongs to a later kind. */
  streamNeedsExtension?: boolean;
  mayBeGzipped?: boolean;
  /** Matches the start of a password-protected file. */
  encryptedStart?: RegExp;
}

const defineDocumentTypes = (types: Record<string, string>) => defineExtensions("document", types);
const defineTableTypes = (types: Record<string, string>) => defineExtensions("table", types);
const createStartPattern = (pattern: string) => new RegExp(`^(?:${pattern})`, "s");
const createXmlRootPattern = (name: string) => createStartPattern(`[^<]{0,16}(?:<[?!][^<]*)*<${name}[\\s>]`);
const VISIO = "application/vnd.ms-visio";

export const drawings: ImportKind[] = [
  {
    filter: "vsd",
    extensions: defineDocumentTypes({
      [`${VISIO}.drawing`]: "vsdx",
      [`${VISIO}.drawing.macroenabled.12`]: "vsdm",
      [`${VISIO}.template`]: "vstx",
      [`${VISIO}.template.macroenabled.12`]: "vstm",
      [`${VISIO}.stencil`]: "vssx",
      [`${VISIO}.stencil.macroenabled.12`]: "vssm",
    }),
    member: /^visio\/document\.xml$/i,
  },
  {
    filter: "vsd",
    extensions: defineDocumentTypes({ "application/vnd.visio": "vsd vst vdx vtx vsx" }),
    stream: /^VisioDocument$/,
    start: createXmlRootPattern("VisioDocument"),
  },
  {
    filter: "fodg",
    extensions: defineDocumentTypes({ "image/emf": "emf emz" }),
    start: createStartPattern("\\x01\\0\\0\\0.{36} EMF"),
    mayBeGzipped: true,
  },
  {
    filter: "fodg",
    extensions: defineDocumentTypes({ "image/wmf": "wmf wmz" }),
    start: createStartPattern("\\xd7\\xcd\\xc6\\x9a|\\x01\\0\\x09\\0\\0[\\x01\\x03]"),
    mayBeGzipped: true,
  },
  {
    filter: "fodg",
    extensions: defineDocumentTypes({ "image/x-pict": "pct pict" }),
    start: createStartPattern("(.{512})?.{10}\\0\\x11\\x02\\xff\\x0c\\0"),
  },
  {
    filter: "pub",
    extensions: defineDocumentTypes({ "application/vnd.ms-publisher": "pub" }),
    stream: /^(Quill|Contents)$/,
  },
  {
    filter: "cdr",
    extensions: defineDocumentTypes({ "application/vnd.corel-draw": "cdr" }),
    start: createStartPattern("RIFF.{4}(CDR|cdr)"),
    member: /^content\/(riffData\.cdr|root\.dat)$/,
  },
  {
    filter: "cmx",
    extensions: defineDocumentTypes({ "image/x-cmx": "cmx" }),
    start: createStartPattern("RIF[FX].{4}CMX"),
  },
  {
    filter: "pmd",
    extensions: defineDocumentTypes({ "application/x-pagemaker": "pmd p65 pm6" }),
    stream: /^PageMaker$/,
  },
  {
    filter: "qxd",
    extensions: defineDocumentTypes({ "application/vnd.quark.quarkxpress": "qxd qxt" }),
    // Versions 3.1 to 4. The filter reads no later one.
    start: createStartPattern("\\0\\0(MMXPR3\\0[\\x39-\\x41]|IIXPR3[\\x3e-\\x41]\\0)"),
  },
  {
    filter: "wpg",
    extensions: defineDocumentTypes({ "application/x-wpg": "wpg" }),
    start: createStartPattern("\\xffWPC.{4}\\x01\\x16"),
  },
];

export const legacyDocuments: ImportKind[] = [
  {
    filter: "wpd",
    extensions: defineDocumentTypes({ "application/vnd.wordperfect": "wpd wp wp5 wp6" }),
    start: createStartPattern("\\xffWPC.{4}\\x01[\\x0a\\x2c]"),
    encryptedStart: createStartPattern("\\xffWPC.{8}(?!\\0\\0)"),
  },
  {
    filter: "wks",
    extensions: defineTableTypes({ "application/vnd.ms-works": "wks wdb" }),
    start: createStartPattern(
      "(\\xff\\0\\x02\\0\\x04\\x04|\\0\\0\\x02\\0\\x04\\x04|\\x20\\x54\\x02\\0\\0\\0)\\x05\\x54",
    ),
    stream: /^MN0$/,
    streamNeedsExtension: true,
  },
  {
    filter: "wps",
    extensions: defineDocumentTypes({ "application/vnd.ms-works": "wps" }),
    start: createStartPattern("\\x01\\xfe.\\0"),
    stream: /^(MN0|CONTENTS)$/,
  },
  {
    filter: "wri",
    extensions: defineDocumentTypes({ "application/x-mswrite": "wri" }),
    // Word for DOS has the same signature, but declares no block count.
    start: createStartPattern("[\\x31\\x32]\\xbe\\0\\0\\0\\xab.{90}(?!\\0\\0)"),
  },
  {
    filter: "abw",
    extensions: defineDocumentTypes({ "application/x-abiword": "abw zabw" }),
    start: createXmlRootPattern("abiword"),
    mayBeGzipped: true,
  },
  {
    filter: "wks",
    extensions: defineTableTypes({ "application/vnd.lotus-1-2-3": "wk1 123" }),
    start: createStartPattern("\\0\\0(\\x02\\0[\\x04-\\x06]\\x04|\\x1a\\0[\\0-\\x05]\\x10)"),
  },
  {
    filter: "wks",
    extensions: defineTableTypes({ "application/x-quattropro": "wq1 wb1" }),
    start: createStartPattern("\\0\\0\\x02\\0([\\x20\\x21]\\x51|[\\x01\\x02]\\x10)"),
  },
  {
    filter: "slk",
    extensions: defineTableTypes({ "application/x-sylk": "slk sylk" }),
    // A semicolon-separated table may begin with "ID;P" too, but its next line is not a SYLK record.
    start: createStartPattern(
      'ID;P[^\\r\\n]*[\\r\\n]+(P;P(General|[0#])|F;[A-Z]+\\d|[BC];[XY]\\d|C;K["\\d-]|O;[A-Z][;\\d\\r\\n])',
    ),
  },
  {
    filter: "dif",
    extensions: defineTableTypes({ "application/x-dif": "dif" }),
    start: createStartPattern('TABLE[\\r\\n]+0,1[\\r\\n]+"'),
  },
];

const imports = [...drawings, ...legacyDocuments];

/** Returns the import kind that a file's content matches. */
export async function detectImportKind(
  sniff: Pick<Sniff, "head" | "extension" | "source" | "zipNames">,
): Promise<ImportKind | undefined> {
  const { head, extension, source } = sniff;
  if (isCompound(head)) {
    const names = await readCompoundNames(source);
    if (names.some((name) => /^(WordDocument|Workbook|Book|PowerPoint Document)$/i.test(name))) return;
    const candidates = imports.filter(({ stream }) => hasMatch(names, stream));
    return candidates.find((kind) => !kind.streamNeedsExtension || Object.hasOwn(kind.extensions, extension));
  }
  if (isZip(head)) {
    const names = await sniff.zipNames();
    return imports.find(({ member }) => hasMatch(names, member));
  }
  const isCompressed = isGzipped(head);
  // Limiting the input to 1 KiB bounds the decompressed size.
  const text = (isCompressed ? await decompressGzipHead(head.subarray(0, 1024)) : head).toString("latin1");
  return imports.find(({ start, mayBeGzipped }) => (mayBeGzipped || !isCompressed) && start?.test(text));
}

function hasMatch(names: string[], pattern?: RegExp): boolean {
  return pattern !== undefined && names.some((name) => pattern.test(name));
}
