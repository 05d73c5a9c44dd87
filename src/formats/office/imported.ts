// The import filters for these kinds read only their input stream, so most files are passed to them unmodified.

import { createEncryptedError } from "../../common/decode-errors.ts";
import { ProofsheetError } from "../../common/errors.ts";
import type { Source } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import { getFilterOptions, type PinnedExtension } from "../../engines/libreoffice/filters.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { isCompound } from "../../parsers/compound-names.ts";
import { decompressIfGzipped } from "../../parsers/gzip.ts";
import { type ElementEdit, rewriteXml, type Tag, XmlReader } from "../../parsers/xml.ts";
import { getExtension, getFormatMime } from "../format.ts";
import { openCompound } from "./compound.ts";
import {
  createCorruptDocumentError,
  MEMORY_PER_BYTE,
  type OfficeDocument,
  reserveFullDocumentMemory,
} from "./document.ts";
import type { ImportKind } from "./imports.ts";
import { wrapMetafile } from "./metafile.ts";
import type { Package } from "./package.ts";
import { openVisio, withMastersAsPages } from "./visio.ts";

const MAX_UNPACKED_BYTES = 64 * MiB;

/** `zip` is set if the file is a ZIP archive. */
export async function openImport(
  kind: ImportKind,
  source: Source,
  zip: Package | undefined,
  context: DecodeContext,
): Promise<OfficeDocument> {
  const { filter } = kind;
  const document = await (zip ? openPackage(filter, zip) : openFile(kind, source, context));
  await reserveFullDocumentMemory(document.memory, context);
  return {
    ...document,
    readMetadata: async () => ({
      ...(await document.readMetadata()),
      mime: getFormatMime(kind, source.path),
    }),
    // Lotus and Quattro formulas can reference other files, and are passed to Calc unchecked.
    sanitize: async () => ({
      ...(await document.sanitize()),
      hasUncheckedImages: true,
      mayOpenFiles: filter === "wks",
    }),
  };
}

async function openPackage(filter: PinnedExtension, zip: Package): Promise<OfficeDocument> {
  if (filter === "vsd") return openVisio(zip);
  const names = zip.names.filter((name) => /^(content|color)\/.*[^/]$/.test(name));
  const size = names.reduce((sum, name) => sum + zip.getPartSize(name), 0);
  return createUntrimmedDocument(filter, MEMORY_PER_BYTE.imported * size, async () => {
    for (const name of names) await zip.copyBinaryToOutput(name);
    return zip.serializeOutput();
  });
}

async function openFile(kind: ImportKind, source: Source, context: DecodeContext): Promise<OfficeDocument> {
  const { filter } = kind;
  const head = await source.read(0, 16);
  if (kind.encryptedStart?.test(head.toString("latin1"))) throw createEncryptedError();
  if (isCompound(head)) {
    if (filter === "vsd" && getExtension(source.path) === "vss")
      throw new ProofsheetError(
        "unsupported",
        "LibreOffice cannot render a vss stencil. Save it as vssx instead.",
      );
    const content = { ...getFilterOptions(filter), trim: () => undefined };
    return {
      ...(await openCompound(source, context, content)),
      memory: MEMORY_PER_BYTE.imported * source.size,
    };
  }
  await reserveFullDocumentMemory(MEMORY_PER_BYTE.imported * source.size, context);
  const limit = Math.min(MAX_UNPACKED_BYTES, context.settings.limits.archiveEntryBytes);
  const bytes = await decompressIfGzipped(await source.read(0, source.size), limit);
  if (filter === "vsd" || filter === "abw") {
    const transformXml =
      filter === "vsd" ? withMastersAsPages : (xml: string) => rewriteXml(xml, sanitizeAbiWordTag);
    return createUntrimmedDocument(filter, MEMORY_PER_BYTE.xml * bytes.length, () =>
      rewriteXmlBytes(bytes, transformXml),
    );
  }
  const memory = MEMORY_PER_BYTE.imported * bytes.length;
  if (filter !== "fodg")
    return createUntrimmedDocument(filter, memory, async () =>
      filter === "slk" ? disableSylkFormulas(bytes) : bytes,
    );
  const { size, buildDrawing } = wrapMetafile(bytes);
  return {
    ...createUntrimmedDocument(filter, memory, async () => buildDrawing()),
    readMetadata: async () => ({ pages: 1, ...size }),
  };
}

function createUntrimmedDocument(
  filter: PinnedExtension,
  memory: number,
  createCopy: () => Promise<Uint8Array>,
): OfficeDocument {
  const kind = getFilterOptions(filter);
  return {
    application: kind.application,
    memory,
    readMetadata: async () => ({}),
    trim: async () => undefined,
    sanitize: async () => ({ ...kind, bytes: await createCopy() }),
  };
}

/** `transformXml` must call `rewriteXml`, which removes the document type declaration. */
async function rewriteXmlBytes(bytes: Buffer, transformXml: (xml: string) => string): Promise<Buffer> {
  // Unlike reading the remainder, this rejects truncated XML, which the filters would render in part.
  const xml = await new XmlReader([bytes]).readUntil(() => false);
  if (xml.includes("<!ENTITY")) throw createCorruptDocumentError("The document declares entities.");
  return Buffer.from(`<?xml version="1.0" encoding="UTF-8"?>${transformXml(xml)}`);
}

/** Data of any other declared type could be loaded as an embedded document, with its own links. */
function sanitizeAbiWordTag({ name, attributes }: Tag): ElementEdit {
  if (name !== "d") return undefined;
  const types = attributes.filter((attribute) => attribute.name.startsWith("mime"));
  return types.every(({ value }) => /^image\/(png|jpeg)$/.test(value)) ? undefined : "drop";
}

/**
 * Calc reads a SYLK file's formulas only if an ID record identifies Calc as the writer. Other files show their saved
 * results.
 */
function disableSylkFormulas(sylk: Buffer): Buffer {
  const records = sylk.toString("latin1").replaceAll("\0", "");
  return Buffer.from(records.replace(/^I.*/gm, "ID;P"), "latin1");
}
