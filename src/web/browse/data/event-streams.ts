import { createRandomId } from "./api.ts";

/** Over HTTP/1.1 all windows share six connections to a host, and each event stream occupies one permanently. */
const MAX_EVENT_STREAMS = 2;

const windowId = createRandomId();

/**
 * Broadcasts that this window is opening an event stream. Calls `onEvicted` once `MAX_EVENT_STREAMS` other windows have
 * done so since, unless `signal` has aborted.
 */
export function registerEventStream(onEvicted: () => void, signal: AbortSignal): void {
  const channel = new BroadcastChannel("proofsheet.streams");
  const newerWindowIds = new Set<string>();
  channel.onmessage = ({ data }) => {
    if (newerWindowIds.add(data).size >= MAX_EVENT_STREAMS) onEvicted();
  };
  channel.postMessage(windowId);
  signal.addEventListener("abort", () => channel.close());
}
