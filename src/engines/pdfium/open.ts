// Caches one PDFium instance in the child, with the most recently used documents open.
import { LRUCache } from "lru-cache";
import { ProofsheetError } from "../../common/errors.ts";
import type { Source } from "../../common/source.ts";
import { GiB, MiB } from "../../common/units.ts";
import { collectGarbage } from "../garbage-collection.ts";
import { createCorruptPdfError, PdfDocument } from "./document.ts";
import { HeapLimitError, type Pdfium, startPdfium } from "./instance.ts";

const MAX_OPEN_DOCUMENTS = 4;
const IDLE_TIMEOUT_MS = 15_000;
/** A heap cannot shrink, so one that has grown past this is discarded after its job. */
const TYPICAL_HEAP_BYTES = 56 * MiB;
const MAX_HEAP_BYTES = 2 * GiB;
/** PDFium's compiled code, and the documents' blocks. */
const OVERHEAD_BYTES = 32 * MiB;

interface PdfiumInstance {
  pdfium: Pdfium;
  documents: LRUCache<string, PdfDocument>;
}

type DocumentCallback<Result> = (document: PdfDocument) => Result;

let instance: PdfiumInstance | undefined;

/**
 * Calls `callback` with the open document. `rasterBytes` is the size of the raster that it will render. If the heap
 * exceeds its reservation, `callback` is retried on a new instance with a larger reservation.
 */
export async function withDocument<Result>(
  source: Source,
  { reserveMemory }: { reserveMemory(bytes: number): Promise<void> },
  callback: DocumentCallback<Result>,
  rasterBytes = 0,
): Promise<Result> {
  for (let heapBytes = TYPICAL_HEAP_BYTES + rasterBytes; ; ) {
    // The raster is copied out of the heap, and once more while it is encoded.
    await reserveMemory(OVERHEAD_BYTES + heapBytes + 2 * rasterBytes);
    try {
      return await runWithHeapLimit(source, heapBytes, callback);
    } catch (error) {
      if (!(error instanceof HeapLimitError)) throw error;
      if (heapBytes >= MAX_HEAP_BYTES || error.requestedBytes >= MAX_HEAP_BYTES)
        throw new ProofsheetError("too-large", "The page needs more than the 2 GiB that PDFium can use.");
      const requiredBytes = error.requestedBytes + TYPICAL_HEAP_BYTES;
      heapBytes = Math.min(MAX_HEAP_BYTES, Math.max(2 * heapBytes, requiredBytes));
    } finally {
      if (!instance) collectGarbage();
    }
  }
}

async function runWithHeapLimit<Result>(
  source: Source,
  heapBytes: number,
  callback: DocumentCallback<Result>,
) {
  instance ??= await startInstance();
  const { pdfium, documents } = instance;
  pdfium.maxHeapBytes = heapBytes;
  try {
    const key = `${source.path}\0${source.changeToken}`;
    const document = documents.get(key) ?? new PdfDocument(pdfium, source);
    document.blocks.source = source;
    documents.set(key, document);
    return callback(document);
  } catch (error) {
    if (error instanceof ProofsheetError) throw error;
    discardInstance();
    // A WebAssembly crash is a trap, and a stack overflow is a `RangeError`.
    const isCrash = error instanceof WebAssembly.RuntimeError || error instanceof RangeError;
    throw isCrash ? createCorruptPdfError(error) : error;
  } finally {
    // The heap grows by 20% more than requested.
    if (pdfium.api.memory.buffer.byteLength > 1.2 * TYPICAL_HEAP_BYTES) discardInstance();
  }
}

async function startInstance(): Promise<PdfiumInstance> {
  const pdfium = await startPdfium();
  const dispose = (document: PdfDocument) => {
    try {
      if (instance?.pdfium === pdfium) document.close();
    } catch {
      // This may run from a timer, where an uncaught error would terminate the child.
      instance = undefined;
    }
  };
  const options = { max: MAX_OPEN_DOCUMENTS, ttl: IDLE_TIMEOUT_MS, ttlAutopurge: true, dispose };
  return { pdfium, documents: new LRUCache(options) };
}

/** No more code runs in the instance, whose heap may be corrupt. Clearing the documents cancels their timers. */
function discardInstance(): void {
  const documents = instance?.documents;
  instance = undefined;
  documents?.clear();
}
