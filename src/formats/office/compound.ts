import CFB from "cfb";
import { createEncryptedError, ignoreUnlessRetryable, runParser } from "../../common/decode-errors.ts";
import type { Source } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { getCompoundStreams, parseCompound } from "../../parsers/compound.ts";
import { openDoc } from "./doc.ts";
import {
  type CompoundContent,
  createUnsupportedDocumentError,
  MEMORY_PER_BYTE,
  type OfficeDocument,
} from "./document.ts";
import { openPpt } from "./ppt.ts";
import { parseSummaryProperties } from "./properties.ts";
import { openXls } from "./xls.ts";

/**
 * Opens a pre-2007 Word, Excel or PowerPoint file, a later one that is encrypted, or another kind for which
 * `knownContent` is passed.
 */
export async function openCompound(
  source: Source,
  context: DecodeContext,
  knownContent?: CompoundContent,
): Promise<OfficeDocument> {
  const file = parseCompound(await readAll(source, context));
  const streams = getCompoundStreams(file);
  const document = createDocument(knownContent ?? openContent(streams), source, () => {
    // An embedded document would be opened with all its links. Its saved preview image is rendered instead.
    for (const { name, content } of file.FileIndex) {
      if (/^package(_stream)?$/i.test(name) && Buffer.isBuffer(content)) content.fill(0);
    }
    return runParser(() => CFB.write(file, { type: "buffer" }));
  });
  return {
    ...document,
    async readMetadata() {
      const summary = streams.get("\x05summaryinformation");
      // Corrupt properties do not prevent a document from being rendered.
      const properties = summary && (await parseSummaryProperties(summary).catch(ignoreUnlessRetryable));
      return { ...properties, ...(await document.readMetadata()) };
    },
  };
}

/** Opens a file of Word 2 or of Excel up to 4, or a later workbook stream that a library wrote without a container. */
export async function openRawStream(source: Source, context: DecodeContext): Promise<OfficeDocument> {
  const bytes = await readAll(source, context);
  const content = bytes[1] === 0xa5 ? openDoc(bytes, new Map()) : openXls(bytes);
  return createDocument(content, source, () => bytes);
}

/** `serialize` returns the file's bytes once its streams are sanitized. */
function createDocument(content: CompoundContent, source: Source, serialize: () => Buffer): OfficeDocument {
  const { isLargeWorkbook, readMetadata, trim, prepareAllSheets, sanitize, ...kind } = content;
  return {
    application: kind.application,
    memory: MEMORY_PER_BYTE.binary * source.size,
    isLargeWorkbook,
    readMetadata: async () => readMetadata?.() ?? {},
    trim: async (rows, page) => trim(rows, page),
    prepareAllSheets: async () => prepareAllSheets?.(),
    async sanitize() {
      sanitize?.();
      return { ...kind, bytes: serialize(), hasUncheckedImages: true };
    },
  };
}

async function readAll(source: Source, context: DecodeContext): Promise<Buffer> {
  if (source.size > 32 * MiB) await context.reserveMemory(400 * MiB + MEMORY_PER_BYTE.binary * source.size);
  return source.read(0, source.size);
}

function openContent(streams: Map<string, Buffer>): CompoundContent {
  if (streams.has("encryptedpackage")) throw createEncryptedError();
  const text = streams.get("worddocument");
  if (text) return openDoc(text, streams);
  const workbook = streams.get("workbook") ?? streams.get("book");
  if (workbook) return openXls(workbook);
  const slides = streams.get("powerpoint document");
  if (slides) return openPpt(slides, streams);
  throw createUnsupportedDocumentError();
}
