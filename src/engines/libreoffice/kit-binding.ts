import type Koffi from "koffi";
import type { KitOptions } from "./request.ts";

// biome-ignore lint/suspicious/noExplicitAny: the C prototypes below declare the return types
type Method = (...args: unknown[]) => any;

/** Each method's index in its class in LibreOfficeKit.h, which is append-only. */
const officeMethods = {
  getError: [2, "const char *(void *)"],
  documentLoadWithOptions: [3, "void *(void *, const char *, const char *)"],
  setOptionalFeatures: [7, "void (void *, uint64_t)"],
  runLoop: [12, "void (void *, void *, void *, void *)"],
} as const;
const documentMethods = {
  destroy: [0, "void (void *)"],
  getParts: [3, "int (void *)"],
  getPartPageRectangles: [4, "const char *(void *)"],
  setPart: [6, "void (void *, int)"],
  paintTile: [9, "void (void *, uint8_t *, int, int, int, int, int, int)"],
  getTileMode: [10, "int (void *)"],
  getDocumentSize: [11, "void (void *, _Out_ long *, _Out_ long *)"],
  initializeForRendering: [12, "void (void *, const char *)"],
  postUnoCommand: [16, "void (void *, const char *, const char *, bool)"],
  setView: [27, "void (void *, int)"],
  getView: [28, "int (void *)"],
  getPartInfo: [41, "const char *(void *, int)"],
} as const;

export type KitDocument = Record<keyof typeof documentMethods, Method>;
export type OpenDocument = (url: string) => KitDocument;

const LOK_FEATURE_NO_TILED_ANNOTATIONS = 8;
/** The main loop iterations that LibreOffice may run after a document is closed, to free its resources. */
const MAX_IDLE_ITERATIONS = 200;

/**
 * Runs LibreOffice's main loop on this thread forever, and calls `onIdle` whenever it is idle. The loop is blocked
 * during that call, so it builds no sidebar or toolbar for documents.
 */
export function runKit(
  koffi: typeof Koffi,
  paths: KitOptions,
  onIdle: (openDocument: OpenDocument) => void,
): void {
  const library = koffi.load(paths.library, { lazy: true });
  const initializeKit = library.func("void *libreofficekit_hook_2(const char *, const char *)");
  const handle = initializeKit(paths.program, paths.profileUrl);
  if (!handle) throw new Error("LibreOfficeKit did not start.");
  const office = createClassBinder(koffi, officeMethods)(handle);
  const bindDocument = createClassBinder(koffi, documentMethods);
  office.setOptionalFeatures(LOK_FEATURE_NO_TILED_ANNOTATIONS);

  function openDocument(url: string): KitDocument {
    // Batch mode cancels every dialog; without it a dialog would block forever.
    const document = office.documentLoadWithOptions(url, "Batch=true");
    if (!document) throw new Error(office.getError());
    return bindDocument(document);
  }

  let isBusy = false;
  let iterationCount = 0;
  function handlePoll(_data: unknown, timeout: number): number {
    if (isBusy || (timeout === 0 && ++iterationCount < MAX_IDLE_ITERATIONS)) return 0;
    isBusy = true;
    onIdle(openDocument);
    isBusy = false;
    iterationCount = 0;
    return 0;
  }

  const onPoll = koffi.register(handlePoll, koffi.pointer(koffi.proto("int Poll(void *, int)")));
  // Any thread may call this callback, so it must not be JavaScript: any C function without side effects works.
  const onWake = library.symbol("getpid");
  office.runLoop(onPoll, onWake, handle);
}

/** An object starts with a pointer to its vtable: a size, and then one pointer per method. */
function createClassBinder<Name extends string>(
  koffi: typeof Koffi,
  methods: Record<Name, readonly [number, string]>,
) {
  const types = Object.entries<readonly [number, string]>(methods).map(([name, [index, prototype]]) => ({
    name,
    offset: (index + 1) * koffi.sizeof("void *"),
    type: koffi.proto(prototype.replace("(", ` ${name}(`)),
  }));
  return (handle: bigint) => {
    const vtable = koffi.decode(handle, "void *");
    const bound = types.map(({ name, offset, type }) => {
      const pointer = koffi.decode(vtable, offset, "void *");
      return [name, (...args: unknown[]) => koffi.call(pointer, type, handle, ...args)];
    });
    return Object.fromEntries(bound) as Record<Name, Method>;
  };
}
