import { once } from "node:events";
import { constants } from "node:os";
import { createSignalError, ProofsheetError } from "../../common/errors.ts";
import type { Size } from "../../common/geometry.ts";
import type { EngineContext } from "../context.ts";
import { createExitGuard, createPersistentEngine } from "../persistent-process.ts";
import { translateStartupError } from "../process.ts";
import { buildLoadFrameScript, CLEAR_HOST_PAGE_SCRIPT, IS_HOST_PAGE_READY_SCRIPT } from "./host-page.ts";
import { type Browser, launchBrowser } from "./launch.ts";

export interface Resource {
  type: string;
  body: Buffer;
}

export interface ScreenshotRequest {
  /** The page's path, percent-encoded and starting with `/`. */
  path: string;
  /** The output size in pixels. */
  size: Size;
  /** Output pixels per CSS pixel. */
  scale: number;
  /** Makes the default background transparent instead of white. */
  isTransparent?: boolean;
  /**
   * Handles every request, starting with the document. `resourceType` is "Document", "Stylesheet", "Image" and so on.
   */
  serve(path: string, resourceType: string): Promise<Resource | undefined>;
}

interface PausedRequest {
  requestId: string;
  resourceType: string;
  request: { url: string };
}

const ORIGIN = "https://proofsheet.invalid";
const documentHeaders = {
  // The sandbox stops scripts, plug-ins, forms, downloads and meta refresh.
  "Content-Security-Policy":
    "sandbox allow-same-origin; default-src 'self' data: 'unsafe-inline'; script-src 'none'; media-src 'none'",
  "Cache-Control": "no-store",
};
const HOST_PAGE_URL = `${ORIGIN}/?host-page`;
const hostPageHeaders = { "Content-Security-Policy": "default-src 'none'; frame-src 'self'" };
const MAX_CAPTURE_ATTEMPTS = 5;
const CRASH_SIGNALS = (["SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE", "SIGSEGV"] as const).map(
  (name) => constants.signals[name],
);

const getPersistentTab = createPersistentEngine((context) =>
  launchBrowser(context)
    .then((browser) => new Tab(browser).open())
    .catch((error) => Promise.reject(translateStartupError("chromium", error))),
);

/** Captures a PNG of the top of a page, with scripts and network disabled. */
export async function captureScreenshot(request: ScreenshotRequest, context: EngineContext): Promise<Buffer> {
  return (await getPersistentTab(context)).captureScreenshot(request);
}

/** The browser's only tab. It is reused, since creating one costs several times more than rendering a page. */
class Tab {
  readonly ended: Promise<never>;
  readonly #raceWithExit: ReturnType<typeof createExitGuard>;
  #sessionId?: string;
  #size?: Size;
  #isTransparent = false;
  /** Until the host page has loaded, the only request is for the host page itself. */
  #isHostPageReady = false;
  #serve?: ScreenshotRequest["serve"];
  #pendingResources: Promise<unknown>[] = [];

  constructor(private readonly browser: Browser) {
    const crashed = once(browser.devTools, "Target.targetCrashed").then(([{ status, errorCode }]) => {
      browser.stop();
      // If the zygote is killed, the page is also reported as crashed, but without a crash signal.
      const isCrashSignal = CRASH_SIGNALS.includes(errorCode & 0x7f);
      const detail = `The page's process: ${status}, ${errorCode}`;
      throw createSignalError(isCrashSignal ? "SIGSEGV" : "SIGKILL", detail);
    });
    this.ended = Promise.race([browser.ended, crashed]);
    this.#raceWithExit = createExitGuard(this.ended);
    browser.devTools.on("Fetch.requestPaused", (request) => this.#fulfillRequest(request));
  }

  async open(): Promise<this> {
    await this.#raceWithExit(this.#attachToPage()).catch((error) => {
      this.browser.stop();
      throw error;
    });
    return this;
  }

  async captureScreenshot(request: ScreenshotRequest): Promise<Buffer> {
    this.#serve = request.serve;
    this.#pendingResources = [];
    try {
      const png = await this.#raceWithExit(this.#renderPage(request));
      // An asset read error must fail the job instead of producing an image without the asset.
      await Promise.all(this.#pendingResources);
      return png;
    } finally {
      this.#serve = undefined;
      // A page that stays loaded would animate at an unlimited frame rate until the next job.
      this.#evaluateScript(CLEAR_HOST_PAGE_SCRIPT).catch(() => {});
    }
  }

  async #attachToPage(): Promise<void> {
    const { devTools } = this.browser;
    const created = new Promise<string>((resolve) => {
      devTools.on("Target.targetCreated", ({ targetInfo }) => resolve(targetInfo.targetId));
    });
    // Requests are intercepted for the entire browser, so that no frame can bypass interception.
    await devTools.send("Fetch.enable");
    await devTools.send("Target.setDiscoverTargets", { discover: true, filter: [{ type: "page" }] });
    const target = { targetId: await created, flatten: true };
    this.#sessionId = (await devTools.send<{ sessionId: string }>("Target.attachToTarget", target)).sessionId;
    const navigation = { url: HOST_PAGE_URL };
    const { errorText } = await this.#sendCommand<{ errorText?: string }>("Page.navigate", navigation);
    if (errorText)
      throw new ProofsheetError("internal", "Chromium failed to load a page.", { detail: errorText });
    while (!this.#isHostPageReady) {
      // The evaluation fails if it runs during the navigation from about:blank.
      const response = await this.#evaluateScript(IS_HOST_PAGE_READY_SCRIPT).catch(() => undefined);
      this.#isHostPageReady = response?.result.value === true;
    }
  }

  async #renderPage({ path, size, scale, isTransparent = false }: ScreenshotRequest): Promise<Buffer> {
    await this.#setBackground(isTransparent);
    const expression = buildLoadFrameScript(`${ORIGIN}${path}`, size, scale);
    const [, { exceptionDetails }] = await Promise.all([
      this.#resizeViewport(size),
      this.#evaluateScript(expression, true),
    ]);
    if (exceptionDetails) throw new Error(JSON.stringify(exceptionDetails));
    for (let attempt = 1; ; attempt++) {
      try {
        const options = { format: "png", optimizeForSpeed: true };
        const { data } = await this.#sendCommand<{ data: string }>("Page.captureScreenshot", options);
        return Buffer.from(data, "base64");
      } catch (error) {
        // Occasionally the new page has no surface yet.
        if (attempt === MAX_CAPTURE_ATTEMPTS) throw error;
      }
    }
  }

  async #setBackground(isTransparent: boolean): Promise<void> {
    if (isTransparent === this.#isTransparent) return;
    const background = isTransparent ? { color: { r: 0, g: 0, b: 0, a: 0 } } : {};
    await this.#sendCommand("Emulation.setDefaultBackgroundColorOverride", background);
    this.#isTransparent = isTransparent;
  }

  async #resizeViewport(size: Size): Promise<void> {
    if (size.width === this.#size?.width && size.height === this.#size.height) return;
    const metrics = { ...size, deviceScaleFactor: 1, mobile: false };
    await this.#sendCommand("Emulation.setDeviceMetricsOverride", metrics);
    this.#size = size;
  }

  async #fulfillRequest({ requestId, resourceType, request }: PausedRequest): Promise<void> {
    const url = URL.parse(request.url);
    const pendingResource = url?.origin === ORIGIN ? this.#serve?.(url.pathname, resourceType) : undefined;
    if (pendingResource) this.#pendingResources.push(pendingResource);
    const resource = await pendingResource?.catch(() => undefined);
    const responseHeaders = {
      ...(this.#isHostPageReady ? documentHeaders : hostPageHeaders),
      "Content-Type": resource?.type ?? "text/html",
    };
    const response = {
      requestId,
      // An error status would put the browser's own error page in a frame.
      responseCode: resource || resourceType === "Document" ? 200 : 404,
      responseHeaders: Object.entries(responseHeaders).map(([name, value]) => ({ name, value })),
      body: resource?.body.toString("base64") ?? "",
    };
    // The page may have canceled the request.
    await this.browser.devTools.send("Fetch.fulfillRequest", response).catch(() => {});
  }

  #evaluateScript(expression: string, awaitPromise = false) {
    type Evaluation = { result: { value?: unknown }; exceptionDetails?: object };
    return this.#sendCommand<Evaluation>("Runtime.evaluate", { expression, awaitPromise });
  }

  #sendCommand<Result>(method: string, params?: object): Promise<Result> {
    return this.browser.devTools.send(method, params, this.#sessionId);
  }
}
