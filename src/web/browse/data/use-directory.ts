import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { ThumbnailError } from "../../client/index.ts";
import { useAbortableLayoutEffect } from "../effects.ts";
import { buildApiUrl, createRandomId, fetchListingPage, isServerResponsive, loader } from "./api.ts";
import { DirectoryModel, type Listing } from "./directory-model.ts";
import { registerEventStream } from "./event-streams.ts";
import type { Navigation } from "./navigation.ts";

/**
 * Returns the current directory, with live updates. A new `generation` reloads it. It starts empty on each visit and
 * whenever the tab's visibility changes, since another user may have signed in meanwhile.
 */
export function useDirectory({ urlState, visit, fromHistory }: Navigation, generation: number) {
  const [visibilityChangeCount, setVisibilityChangeCount] = useState(0);
  const latest = useRef<DirectoryModel | undefined>(undefined);
  useLayoutEffect(() => {
    // This also fires as the page enters and leaves the back/forward cache.
    document.addEventListener("visibilitychange", () => {
      latest.current = undefined;
      setVisibilityChangeCount((count) => count + 1);
    });
  }, []);
  const directory = useMemo(
    // After a click, the root's name stays in the breadcrumbs while it is read again.
    () => new DirectoryModel(urlState.path, fromHistory ? undefined : latest.current?.listing.rootName),
    [urlState.path, visit, visibilityChangeCount],
  );
  latest.current = directory;
  const [, setListing] = useState<Listing>();
  useAbortableLayoutEffect([directory, generation], (signal) => {
    // Over HTTP/1.1 all tabs share six connections to a host, so a hidden tab closes its event stream.
    if (document.hidden) return;
    directory.onUpdate = () => setListing(directory.listing);
    watchDirectory(directory, signal);
  });
  return directory;
}

/** How long the first read waits for the event stream. A directory read before it opens must be read again. */
const READY_WAIT_MS = 300;
const FIRST_RETRY_MS = 500;
const MAX_RETRY_MS = 5000;
/** The server sends an event at least every six seconds. */
const HEARTBEAT_TIMEOUT_MS = 10_000;
/** How often a window without an event stream reads its directory. */
const POLL_INTERVAL_MS = 4000;

/** Reads `directory` and applies its changes until `signal` aborts. */
function watchDirectory(directory: DirectoryModel, signal: AbortSignal): void {
  /** Aborts when the current event stream, poll or recovery attempt ends. */
  let attempt = new AbortController();
  let retryMs = FIRST_RETRY_MS;
  let hasRead = false;

  function readDirectory(): Promise<void> {
    hasRead = true;
    return directory.read(signal);
  }

  function startNextAttempt(): AbortSignal {
    attempt.abort();
    attempt = new AbortController();
    return attempt.signal;
  }

  function connectEventStream(): void {
    const attemptSignal = startNextAttempt();
    registerEventStream(pollDirectory, attemptSignal);
    const events = new EventSource(buildApiUrl("events", { path: directory.path }));
    attemptSignal.addEventListener("abort", () => events.close());
    const readTimer = hasRead ? undefined : setAbortableTimeout(READY_WAIT_MS, readDirectory, attemptSignal);
    let heartbeatTimer = setTimeout(restoreConnection, HEARTBEAT_TIMEOUT_MS);
    attemptSignal.addEventListener("abort", () => clearTimeout(heartbeatTimer));
    const addListener = (type: string, handler?: (event: MessageEvent) => void) =>
      events.addEventListener(type, (event) => {
        clearTimeout(heartbeatTimer);
        heartbeatTimer = setTimeout(restoreConnection, HEARTBEAT_TIMEOUT_MS);
        handler?.(event);
      });
    addListener("ready", () => {
      clearTimeout(readTimer);
      retryMs = FIRST_RETRY_MS;
      directory.update({ session: directory.listing.session ?? createRandomId() });
      setConnection("live");
      void readDirectory();
    });
    addListener("change", ({ data }) => directory.applyChange(JSON.parse(data)));
    addListener("reset", () => {
      // A new policy may change collages and HTML pages, whose versions stay the same.
      loader.recheck();
      void readDirectory();
    });
    addListener("quiet");
    addListener("error", restoreConnection);
  }

  /**
   * Diagnoses the failure with a listing request and reconnects, since EventSource does neither after an HTTP error.
   */
  async function restoreConnection(): Promise<void> {
    const attemptSignal = startNextAttempt();
    if (await canList(attemptSignal)) {
      if (!hasRead || directory.listing.error || directory.listing.connection === "disconnected") {
        retryMs = FIRST_RETRY_MS;
        setConnection("live");
        void readDirectory();
      } else if (retryMs > FIRST_RETRY_MS) setConnection("no-events");
    }
    setAbortableTimeout(retryMs, connectEventStream, attemptSignal);
    retryMs = Math.min(retryMs * 2, MAX_RETRY_MS);
  }

  /** Polls instead of using an event stream, which other windows have taken, until this window is focused. */
  async function pollDirectory(): Promise<void> {
    const attemptSignal = startNextAttempt();
    addEventListener("focus", connectEventStream, { signal: attemptSignal });
    if (await canList(attemptSignal)) {
      setConnection("live");
      await readDirectory();
    }
    setAbortableTimeout(POLL_INTERVAL_MS, pollDirectory, attemptSignal);
  }

  /** Sets the error state if the directory cannot be listed. */
  async function canList(attemptSignal: AbortSignal): Promise<boolean> {
    directory.update({ session: undefined });
    const page = (await isServerResponsive())
      ? await fetchListingPage({ path: directory.path, limit: "1" }, attemptSignal)
      : ThumbnailError.unreachable();
    if (attemptSignal.aborted) return false;
    if (!(page instanceof ThumbnailError)) return true;
    hasRead = true;
    directory.setError(page);
    // The server may have restarted with another root, in which this directory does not exist.
    if (page.code !== "unreachable") void directory.readRootName(signal);
    return false;
  }

  function setConnection(connection: Listing["connection"]): void {
    const { listing } = directory;
    if (listing.connection === "disconnected" || listing.error?.code === "unreachable") loader.recheck();
    directory.update({ connection });
  }

  signal.addEventListener("abort", () => attempt.abort());
  connectEventStream();
}

/** A `setTimeout` that `signal` cancels. */
function setAbortableTimeout(delayMs: number, action: () => unknown, signal: AbortSignal) {
  const timer = signal.aborted ? undefined : setTimeout(action, delayMs);
  signal.addEventListener("abort", () => clearTimeout(timer));
  return timer;
}
