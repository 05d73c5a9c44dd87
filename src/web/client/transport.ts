import { buildRoute, type Picture, type PictureRequest, ThumbnailError } from "./api.ts";
import { Semaphore, sleep } from "./semaphore.ts";

export interface TransportOptions {
  /** Where proofsheet is mounted. Default: `/`. */
  baseUrl?: string | URL;
  /** Sent with every request, such as `Authorization`. */
  headers?: HeadersInit;
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
  /** The maximum number of concurrent requests. Default: 4. */
  slots?: number;
  /** How long to retry one thumbnail, in milliseconds. Default: 30,000. */
  budgetMs?: number;
}

/** Nearly all thumbnails arrive within this time, even when queued behind those of the other slots. */
const FIRST_WAIT_MS = 1500;
/**
 * Office files and web pages are rendered one at a time, so they would occupy every slot while the server has capacity.
 */
const FIRST_SLOW_WAIT_MS = 100;
const LONG_POLL_MS = 2000;
const POLL_STEP_MS = 150;
/** Polls must arrive well within the five seconds after which the server drops an abandoned job. */
const MAX_POLL_MS = 900;
const RETRY_MS = 1000;

export interface ImageResponse {
  image: Picture;
  etag: string | null;
}

export interface FetchOptions {
  /** Makes the server retry a cached failure. */
  refresh: boolean;
  /** A cached copy to revalidate. */
  cached?: ImageResponse;
  signal: AbortSignal;
  /** Called as each HTTP request is sent. */
  onSend(): void;
  /** If absent, no draft is requested. */
  onDraft?(draft: Picture): void;
}

/** A response that requires another request. `error` is reported if the budget ends first. */
interface Retry {
  afterMs: number;
  error: ThumbnailError;
  /** Whether the server has queued the job. */
  queued?: boolean;
}

/** One HTTP request for a thumbnail. */
interface Attempt {
  waitMs: number;
  /** The wait for an Office file or a web page, if it differs. */
  slowWaitMs?: number;
  refresh?: boolean;
  acceptsDraft?: boolean;
}

type AttemptResult = ImageResponse | Retry | { draft: Picture };

/**
 * Repeats a request until the server has the thumbnail. Long polls occupy at most half of the slots, so that slow
 * thumbnails do not block fast ones. The same limit applies to the requests that replace drafts, which also wait for
 * all first requests.
 */
export class Transport {
  readonly #options: TransportOptions;
  readonly #slots: Semaphore;
  readonly #longPolls: Semaphore;
  readonly #draftUpgrades: Semaphore;
  /** The first requests that are in flight or waiting for a slot. */
  readonly #firstRequests = new Set<Promise<AttemptResult>>();
  #deliveredCount = 0;

  constructor(options: TransportOptions) {
    const { slots = 4 } = options;
    this.#options = options;
    this.#slots = new Semaphore(slots);
    this.#longPolls = new Semaphore(Math.floor(slots / 2));
    this.#draftUpgrades = new Semaphore(Math.ceil(slots / 2));
  }

  async fetchImage(request: PictureRequest, options: FetchOptions): Promise<ImageResponse> {
    const first = await this.#pollUntilReady(request, options, (sendAttempt) => {
      const { refresh } = options;
      const result = sendAttempt({ waitMs: FIRST_WAIT_MS, slowWaitMs: FIRST_SLOW_WAIT_MS, refresh });
      this.#firstRequests.add(result);
      return result.finally(() => this.#firstRequests.delete(result));
    });
    if ("image" in first) return first;
    options.onDraft?.(first.draft);
    const fetchFinalImage = async () => {
      while (this.#firstRequests.size > 0) await Promise.allSettled(this.#firstRequests);
      const finalOptions = { ...options, onDraft: undefined };
      return this.#pollUntilReady(request, finalOptions, (sendAttempt) =>
        sendAttempt({ waitMs: LONG_POLL_MS }),
      ) as Promise<ImageResponse>;
    };
    return this.#draftUpgrades.run(fetchFinalImage, options.signal);
  }

  /** Polls until there is an image or a draft. `sendInitial` sends each request until the server has queued the job. */
  async #pollUntilReady(
    request: PictureRequest,
    options: FetchOptions,
    sendInitial: (sendAttempt: (attempt: Attempt) => Promise<AttemptResult>) => Promise<AttemptResult>,
  ): Promise<Exclude<AttemptResult, Retry>> {
    const budget = new AbortController();
    const signal = AbortSignal.any([options.signal, budget.signal]);
    let timer: ReturnType<typeof setTimeout> | undefined;
    let lastError = createBusyError();
    let pollCount = 0;
    let deliveredCount = this.#deliveredCount;
    const sendAttempt = (attempt: Attempt) => {
      const sendInSlot = () => {
        // The budget starts with the first request, so waiting for a slot does not consume it.
        timer ??= setTimeout(() => budget.abort(lastError), this.#options.budgetMs ?? 30_000);
        options.onSend();
        // The server does not cache drafts, so a request that does not wait would never get one.
        const acceptsDraft = options.onDraft && attempt.waitMs > 0;
        return this.#sendRequest(buildRoute(request), { ...attempt, acceptsDraft }, signal, options.cached);
      };
      return this.#slots.run(sendInSlot, signal, request.preview);
    };
    const [longPoll, poll] = [() => sendAttempt({ waitMs: LONG_POLL_MS }), () => sendAttempt({ waitMs: 0 })];
    try {
      for (;;) {
        const startMs = performance.now();
        const response = await (pollCount > 0
          ? this.#longPolls.runWithin(MAX_POLL_MS, longPoll, poll, signal)
          : sendInitial(sendAttempt));
        if (!("error" in response)) {
          this.#deliveredCount++;
          return response;
        }
        // The budget restarts while the server's queue is full but still delivers other thumbnails.
        const isQueueFull = pollCount === 0 && !response.queued && response.error.code === "busy";
        if (isQueueFull && deliveredCount < this.#deliveredCount) {
          deliveredCount = this.#deliveredCount;
          clearTimeout(timer);
          timer = undefined;
        }
        lastError = response.error;
        const intervalMs = Math.min(pollCount * POLL_STEP_MS, MAX_POLL_MS);
        if (response.queued) pollCount++;
        await sleep(Math.max(response.afterMs, startMs + intervalMs - performance.now()), signal);
      }
    } catch (error) {
      throw signal.aborted ? signal.reason : error;
    } finally {
      clearTimeout(timer);
    }
  }

  async #sendRequest(route: string, attempt: Attempt, signal: AbortSignal, cached?: ImageResponse) {
    const { baseUrl = "/", fetch: customFetch = fetch } = this.#options;
    const { waitMs, slowWaitMs, refresh, acceptsDraft } = attempt;
    try {
      const headers = Object.fromEntries(new Headers(this.#options.headers));
      headers["x-thumbnail-wait"] = String(waitMs);
      if (slowWaitMs) headers["x-thumbnail-slow-wait"] = String(slowWaitMs);
      if (acceptsDraft) headers["x-thumbnail-draft"] = "1";
      if (cached?.etag) headers["if-none-match"] = cached.etag;
      const url = withTrailingSlash(baseUrl) + route + (refresh ? "&refresh=1" : "");
      // While a page loads after Back, the default cache mode uses the HTTP cache without revalidating.
      const response = await customFetch(url, { headers, signal, cache: "no-cache" });
      return cached && response.status === 304 ? cached : await readResponse(response, acceptsDraft);
    } catch (error) {
      if (error instanceof ThumbnailError) throw error;
      return { afterMs: RETRY_MS, error: ThumbnailError.unreachable() };
    }
  }
}

export function withTrailingSlash(url: string | URL): string {
  return String(url).replace(/([^/])$/, "$1/");
}

async function readResponse(response: Response, acceptsDraft = false): Promise<AttemptResult> {
  const { status, headers } = response;
  const isDraft = acceptsDraft && status === 203;
  if ((status === 200 || isDraft) && headers.get("Content-Type")?.startsWith("image/")) {
    const image = { blob: await response.blob(), format: headers.get("X-Thumbnail-Format") ?? "" };
    return isDraft ? { draft: image } : { image, etag: headers.get("ETag") };
  }
  const error = await ThumbnailError.fromResponse(response);
  const afterMs = parseRetryAfter(headers.get("Retry-After") ?? "");
  // Retry-After cannot be under a second, and most thumbnails are ready sooner, so one second is ignored.
  if (status === 202)
    return { afterMs: afterMs > 1000 ? afterMs : 0, error: createBusyError(), queued: true };
  if (error.code === "unreachable") return { afterMs: afterMs || RETRY_MS, error };
  if (status === 503 || status === 429) return { afterMs: afterMs || RETRY_MS, error: createBusyError() };
  throw error;
}

/** Converts a Retry-After header, in seconds or as a date, to milliseconds. Returns NaN if it is neither. */
function parseRetryAfter(header: string): number {
  return /^[\d.]+$/.test(header) ? Number(header) * 1000 : Math.max(0, Date.parse(header) - Date.now());
}

function createBusyError(): ThumbnailError {
  return new ThumbnailError("busy", "The image was not ready in time.");
}
