// PDFium in WebAssembly. The build has no script engine and no sockets, and its file system is an empty one in memory.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { setFlagsFromString } from "node:v8";
import type { WrappedPdfiumModule } from "@embedpdf/pdfium";
import { importPackage } from "../npm-package.ts";

const PACKAGE = "@embedpdf/pdfium";

/** The module's raw exports, which are far cheaper to call than the package's wrappers. They accept no strings. */
export type PdfiumApi = Omit<WrappedPdfiumModule, "pdfium"> & {
  memory: WebAssembly.Memory;
  malloc(bytes: number): number;
  free(pointer: number): void;
};

/** Thrown through PDFium when its heap would exceed `maxHeapBytes`. The instance is then unusable. */
export class HeapLimitError extends Error {
  constructor(readonly requestedBytes: number) {
    super(`PDFium requested a heap of ${requestedBytes} bytes.`);
  }
}

/** Fills `target` from file offset `position`, or returns false. */
type BlockReader = (position: number, target: Buffer) => boolean;

export interface Pdfium {
  api: PdfiumApi;
  /** How large the heap may grow. */
  maxHeapBytes: number;
  /** Returns a view of the heap, which is valid only until the next call into PDFium. */
  getHeapView(pointer: number, length: number): Buffer;
  /** Calls `fill`, which writes UTF-16 to a buffer and returns the required length, and decodes the result. */
  readUtf16(fill: (pointer: number, length: number) => number): string;
  /** Returns a pointer to a constant string in the heap, typed as the string that the package's wrappers would take. */
  internString(text: string): string;
  /** Returns the `m_GetBlock` of a file whose `m_Param` is `id`. */
  addReader(id: number, read: BlockReader): number;
  removeReader(id: number): void;
}

let compiledModule: WebAssembly.Module | undefined;

/** Creates an instance with its own heap. */
export async function startPdfium(): Promise<Pdfium> {
  const limit = { maxHeapBytes: Number.POSITIVE_INFINITY };
  const runtime = await importPackage(PACKAGE, instantiateModule(limit));
  const api = runtime.wasmExports as unknown as PdfiumApi;
  api.PDFiumExt_Init();
  const getHeapView = (pointer: number, length: number) => Buffer.from(api.memory.buffer, pointer, length);
  const internedStrings = new Map<string, number>();
  const readers = new Map<number, BlockReader>();
  const getBlock: number = runtime.addFunction(
    (id: number, position: number, pointer: number, length: number) =>
      readers.get(id)?.(position >>> 0, getHeapView(pointer, length)) ? 1 : 0,
    "iiiii",
  );
  return Object.assign(limit, {
    api,
    getHeapView,
    readUtf16(fill) {
      const length = fill(0, 0);
      if (length <= 2) return "";
      const pointer = api.malloc(length);
      fill(pointer, length);
      const text = getHeapView(pointer, length - 2).toString("utf16le");
      api.free(pointer);
      return text;
    },
    internString(text) {
      if (!internedStrings.has(text)) {
        const pointer = api.malloc(text.length + 1);
        getHeapView(pointer, text.length + 1).write(`${text}\0`, "latin1");
        internedStrings.set(text, pointer);
      }
      return internedStrings.get(text) as never;
    },
    addReader(id, read) {
      readers.set(id, read);
      return getBlock;
    },
    removeReader: (id) => void readers.delete(id),
  } satisfies Omit<Pdfium, "maxHeapBytes">);
}

async function instantiateModule(limit: Pick<Pdfium, "maxHeapBytes">) {
  compiledModule ??= compileModule();
  const module = compiledModule;
  const { init } = await import("@embedpdf/pdfium");
  const { pdfium } = await init({
    print() {},
    printErr() {},
    instantiateWasm(
      imports: { env: { emscripten_resize_heap(bytes: number): boolean } },
      onInstance: (instance: WebAssembly.Instance) => void,
    ) {
      const resize = imports.env.emscripten_resize_heap;
      // If the allocation only failed, PDFium would silently omit an image from the page.
      imports.env.emscripten_resize_heap = (bytes) => {
        if (bytes >>> 0 > limit.maxHeapBytes || !resize(bytes)) throw new HeapLimitError(bytes >>> 0);
        return true;
      };
      const instance = new WebAssembly.Instance(module, imports);
      onInstance(instance);
      return instance.exports;
    },
  });
  return pdfium;
}

function compileModule(): WebAssembly.Module {
  // A page executes a small part of the code, and most of that too briefly to benefit from optimization.
  setFlagsFromString("--wasm-lazy-validation");
  setFlagsFromString("--wasm-tiering-budget=13000000");
  const path = createRequire(import.meta.url).resolve(`${PACKAGE}/pdfium.wasm`);
  return new WebAssembly.Module(readFileSync(path));
}
