import { buildRoute, getFailureKey, type Picture, type PictureRequest, ThumbnailError } from "./api.ts";
import { LruCache } from "./lru.ts";
import { sleep } from "./semaphore.ts";
import {
  type FetchOptions,
  type ImageResponse,
  Transport,
  type TransportOptions,
  withTrailingSlash,
} from "./transport.ts";

export interface LoaderOptions extends TransportOptions {
  /** The size of the in-memory image cache, so that a card that reappears is not downloaded again. Default: 32 MiB. */
  memoryBytes?: number;
}

export interface LoadOptions {
  signal?: AbortSignal;
  /**
   * Receives a low-resolution image to show meanwhile, if the file has an embedded preview and the final image is slow.
   */
  onDraft?(draft: Picture): void;
}

const MAX_FAILURES = 20_000;
/** Every cached image counts as at least this size, so that the memory limit also bounds the entry count. */
const MIN_IMAGE_BYTES = 16 * 1024;
/** Just after a cancellation, a new load waits this long, so that fast scrolling starts no jobs. */
const DEBOUNCE_MS = 120;

interface SharedLoad {
  result: Promise<Picture | ThumbnailError>;
  controller: AbortController;
  callerCount: number;
  /** The sequence number of its latest HTTP request, among all that the loader has sent. */
  lastRequestNumber: number;
  draftListeners: Set<(draft: Picture) => void>;
}

/** Another user may have signed in by the time the back/forward cache restores the page. */
let pageHideCount = 0;
globalThis.addEventListener?.("pagehide", () => pageHideCount++);

/** Loads and caches thumbnails from one server. Fires `change` when they must all be revalidated. */
export class ThumbnailLoader extends EventTarget {
  readonly #transport: Transport;
  readonly #images: LruCache<ImageResponse & { scope: string; recheckCount: number }>;
  readonly #failures = new LruCache<ThumbnailError>(MAX_FAILURES);
  readonly #inFlight = new Map<string, SharedLoad>();
  #generation = 0;
  #recheckCount = 0;
  #requestCount = 0;
  #lastCanceledMs = Number.NEGATIVE_INFINITY;

  constructor(options: LoaderOptions = {}) {
    super();
    validateOptions(options);
    this.#transport = new Transport(options);
    this.#images = new LruCache(options.memoryBytes ?? 32 * 2 ** 20, ({ image }) =>
      Math.max(image.blob.size, MIN_IMAGE_BYTES),
    );
  }

  /** How many times `refresh()` has been called. */
  get generation(): number {
    return this.#generation;
  }

  /**
   * Looks up a request in the cache, without contacting the server.
   * @param request The thumbnail to look up.
   * @returns The image or error cached in `request.session`, or `undefined`.
   */
  recall(request: PictureRequest): Picture | ThumbnailError | undefined {
    if (!request.session) return undefined;
    const scope = this.#getScope(request);
    const cached = this.#images.get(buildRoute(request));
    if (cached?.scope === scope && cached.recheckCount === this.#recheckCount) return cached.image;
    return this.#failures.get(`${getFailureKey(request)} ${scope}`);
  }

  /**
   * Loads a thumbnail. Equal requests share one load.
   * @param request The thumbnail to load.
   * @param options An abort `signal`, and an `onDraft` callback.
   * @returns The image.
   * @throws {ThumbnailError} If it cannot be loaded. If `signal` aborts, rejects with its reason.
   */
  async load(request: PictureRequest, { signal, onDraft }: LoadOptions = {}): Promise<Picture> {
    signal?.throwIfAborted();
    const requestCountAtCall = this.#requestCount;
    let outcome = this.recall(request);
    while (!outcome) {
      const key = `${buildRoute(request)} ${this.#getScope(request)}`;
      const load = this.#inFlight.get(key) ?? this.#startLoad(key, request, onDraft !== undefined);
      // A request sent before this call may have carried another user's cookie, so its response is revalidated.
      const isFresh = () => request.session || load.lastRequestNumber > requestCountAtCall;
      const listener = (draft: Picture) => isFresh() && onDraft?.(draft);
      load.draftListeners.add(listener);
      const removeListener = () => load.draftListeners.delete(listener);
      const result = await this.#joinLoad(key, load, signal).finally(removeListener);
      signal?.throwIfAborted();
      if (isFresh()) outcome = result;
    }
    if (outcome instanceof ThumbnailError) throw outcome;
    return outcome;
  }

  /**
   * Invalidates a cached result, so that its next load is revalidated.
   * @param request The request to invalidate.
   */
  forget(request: PictureRequest): void {
    const cached = this.#images.get(buildRoute(request));
    if (cached) cached.scope = "";
    this.#failures.delete(`${getFailureKey(request)} ${this.#getScope(request)}`);
  }

  /** Starts a new generation: every image is requested again, and failures are retried. */
  refresh(): void {
    this.#generation++;
    this.recheck();
  }

  /** Revalidates all images, and retries the files that failed only because the server was unreachable. */
  recheck(): void {
    this.#recheckCount++;
    this.#failures.deleteWhere(({ code }) => code === "unreachable");
    this.dispatchEvent(new Event("change"));
  }

  /** Requests share results only within one generation, one page view and one session. */
  #getScope({ session }: PictureRequest): string {
    return `${this.#generation} ${pageHideCount} ${session ?? ""}`;
  }

  #startLoad(key: string, request: PictureRequest, acceptsDraft: boolean): SharedLoad {
    const controller = new AbortController();
    const onSend = () => {
      load.lastRequestNumber = ++this.#requestCount;
    };
    const notifyDraftListeners = (draft: Picture) => {
      // A listener that throws must not fail the load for the others.
      for (const listener of load.draftListeners) queueMicrotask(() => listener(draft));
    };
    const onDraft = acceptsDraft ? notifyDraftListeners : undefined;
    const result = this.#fetchImage(request, { signal: controller.signal, onSend, onDraft }).finally(() => {
      if (this.#inFlight.get(key) === load) this.#inFlight.delete(key);
    });
    const draftListeners: SharedLoad["draftListeners"] = new Set();
    const load: SharedLoad = { result, controller, callerCount: 0, lastRequestNumber: 0, draftListeners };
    this.#inFlight.set(key, load);
    return load;
  }

  /** Waits for a shared load, which is canceled when its last caller aborts. */
  #joinLoad(key: string, load: SharedLoad, signal?: AbortSignal): SharedLoad["result"] {
    load.callerCount++;
    return new Promise((resolve, reject) => {
      const handleAbort = () => {
        reject(signal?.reason);
        if (--load.callerCount > 0) return;
        this.#lastCanceledMs = performance.now();
        this.#inFlight.delete(key);
        load.controller.abort();
      };
      signal?.addEventListener("abort", handleAbort);
      load.result.finally(() => signal?.removeEventListener("abort", handleAbort)).then(resolve, reject);
    });
  }

  async #fetchImage(request: PictureRequest, fetchOptions: Omit<FetchOptions, "refresh">) {
    const route = buildRoute(request);
    const scope = this.#getScope(request);
    const recheckCount = this.#recheckCount;
    const options = { refresh: this.#generation > 0, cached: this.#images.get(route), ...fetchOptions };
    if (performance.now() - this.#lastCanceledMs < DEBOUNCE_MS) await sleep(DEBOUNCE_MS, fetchOptions.signal);
    try {
      const response = await this.#transport.fetchImage(request, options);
      // A 304 outside any session leaves the cache entry as it is, so that its session can still reuse it.
      if (request.session || response !== options.cached)
        this.#images.set(route, { ...response, scope, recheckCount });
      return response.image;
    } catch (error) {
      if (!(error instanceof ThumbnailError)) throw error;
      if (request.session) this.#failures.set(`${getFailureKey(request)} ${scope}`, error);
      return error;
    }
  }
}

const sharedLoaders = new Map<string, ThumbnailLoader>();

/**
 * Returns the loader shared by all elements with this `base-url` and no `loader` property.
 * @param baseUrl Where proofsheet is mounted.
 * @returns The same loader for equal URLs.
 */
export function sharedLoader(baseUrl: string | URL = "/"): ThumbnailLoader {
  const base = withTrailingSlash(new URL(baseUrl, globalThis.document?.baseURI));
  const loader = sharedLoaders.get(base) ?? new ThumbnailLoader({ baseUrl: base });
  sharedLoaders.set(base, loader);
  return loader;
}

function validateOptions(options: LoaderOptions): void {
  for (const [name, value] of Object.entries(options)) {
    if (["baseUrl", "headers", "fetch"].includes(name)) continue;
    if (!["slots", "budgetMs", "memoryBytes"].includes(name)) {
      throw new TypeError(`ThumbnailLoader has no option "${name}".`);
    }
    if (value !== undefined && !(Number.isInteger(value) && value > 0)) {
      throw new TypeError(`Expected a positive integer for ${name}, received ${value}.`);
    }
  }
}
