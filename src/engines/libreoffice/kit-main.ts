// The entry point of the LibreOfficeKit process. It is separate because LibreOffice's GLib conflicts with sharp's,
// and it never exits cleanly.
import { readSync, writeSync } from "node:fs";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import { type KitDocument, type OpenDocument, runKit } from "./kit-binding.ts";
import { getPartArea, listVisibleParts, paintView, repaginateDocument } from "./kit-paint.ts";
import type { KitOptions, KitReply, KitRequest, OfficeApplication } from "./request.ts";

/** The fd for requests and replies. LibreOffice may write to the standard streams. */
const CHANNEL_FD = 3;

const options: KitOptions = JSON.parse(process.argv[2] as string);
const koffi = createRequire(import.meta.url)(options.koffi);
const documents = new Map<string, { document: KitDocument; application: OfficeApplication; view: number }>();
let isReady = false;
let isCalcInitialized = false;
let inputBuffer = Buffer.alloc(0);

// Layout recurses deeply, and expects a main thread's stack.
koffi.config({ sync_stack_size: 16 * 1024 * 1024 });
runKit(koffi, options, (openDocument) => {
  try {
    if (!isReady) sendReply({});
    isReady = true;
    let request = readRequest();
    for (; request.action !== "close"; request = readRequest()) handleRequest(request, openDocument);
    closeDocument(request.path);
  } catch {
    // The process at the other end of the channel has exited.
    process.kill(process.pid, "SIGKILL");
  }
});

function handleRequest(request: Exclude<KitRequest, { action: "close" }>, openDocument: OpenDocument): void {
  const { path } = request;
  try {
    if (request.action === "open") {
      const { application, needsAllPages } = request;
      if (application === "calc" && !isCalcInitialized) initializeCalc(openDocument);
      const document = openDocument(pathToFileURL(path).href);
      documents.set(path, { document, application, view: document.getView() });
      document.initializeForRendering("{}");
      if (needsAllPages && application === "writer") repaginateDocument(document);
      sendReply({ parts: listVisibleParts(document, application) });
      return;
    }
    const { document, application } = selectDocument(path);
    if (request.action === "measure") sendReply({ size: getPartArea(document, application, request.part) });
    else {
      const { data, width, height } = paintView(document, application, request);
      sendReply({ size: { width, height }, bytes: data.length }, data);
    }
  } catch (error) {
    sendReply({ error: String(error) });
    if (request.action === "open") closeDocument(path);
  }
}

/**
 * Calc changes its text metrics once it has initialized a sheet, so the first sheet would otherwise have different
 * column widths.
 */
function initializeCalc(openDocument: OpenDocument): void {
  const empty = openDocument("private:factory/scalc");
  empty.initializeForRendering("{}");
  empty.destroy();
  isCalcInitialized = true;
}

/** Much of LibreOffice acts on the current view, whichever document it is called for. */
function selectDocument(path: string) {
  const entry = documents.get(path);
  if (!entry) throw new Error("The document is not open.");
  entry.document.setView(entry.view);
  return entry;
}

function closeDocument(path: string): void {
  if (documents.has(path)) selectDocument(path).document.destroy();
  documents.delete(path);
}

function readRequest(): KitRequest {
  while (!inputBuffer.includes("\n")) {
    const block = Buffer.alloc(4096);
    const bytesRead = readSync(CHANNEL_FD, block);
    if (bytesRead === 0) throw new Error("The channel is closed.");
    inputBuffer = Buffer.concat([inputBuffer, block.subarray(0, bytesRead)]);
  }
  const line = inputBuffer.subarray(0, inputBuffer.indexOf("\n") + 1);
  inputBuffer = inputBuffer.subarray(line.length);
  return JSON.parse(line.toString());
}

function sendReply(message: KitReply, pixels: Uint8Array = new Uint8Array()): void {
  for (const bytes of [Buffer.from(`${JSON.stringify(message)}\n`), pixels])
    for (let written = 0; written < bytes.length; ) written += writeSync(CHANNEL_FD, bytes, written);
}
