import { useState } from "preact/hooks";
import type { ThumbnailError } from "../../client/index.ts";
import { buildApiUrl, getJson, loader, type Query } from "../data/api.ts";
import { useAbortableEffect } from "../effects.ts";

/** Returns a route's JSON or its error, once loaded. Sends no request if `query` is `undefined`. */
export function useApiResult<Value>(route: string, query?: Query): Value | ThumbnailError | undefined {
  const key = query && buildApiUrl(route, query);
  const [last, setLast] = useState<{ key?: string; result: Value | ThumbnailError }>();
  useAbortableEffect([key], async (signal) => {
    if (!query || last?.key === key) return;
    const result = await fetchApiResult<Value>(route, query, signal);
    if (!signal.aborted) setLast({ key, result });
  });
  return !key || last?.key === key ? last?.result : undefined;
}

/** After Refresh, makes the server retry its cached failures. */
export function fetchApiResult<Value>(route: string, query: Query, signal: AbortSignal) {
  return getJson<Value>(route, loader.generation > 0 ? { ...query, refresh: "1" } : query, signal);
}
