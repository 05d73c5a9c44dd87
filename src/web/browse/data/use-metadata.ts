import { useMemo, useRef, useState } from "preact/hooks";
import type { Facts } from "../../../common/metadata.ts";
import { ThumbnailError } from "../../client/index.ts";
import { useAbortableEffect, waitAndCheckActive } from "../effects.ts";
import { type Entry, getJson, joinChildPath, splitName } from "./api.ts";
import type { DirectoryModel } from "./directory-model.ts";
import { guessKind } from "./entries.ts";

const MAX_BATCH_NAMES = 100;
/** Proxies reject a URL of 8 KB. */
const MAX_NAMES_QUERY_LENGTH = 4000;
/** Prevents requests during fast scrolling. */
const DEBOUNCE_MS = 120;
const RETRY_MS = 2000;

/**
 * Fetches the metadata of `entries` in batches, one request at a time. A file without metadata gets an empty record.
 */
export function useMetadata(directory: DirectoryModel, entries: Entry[]) {
  const cache = useMemo(() => new Map<string, Partial<Facts>>(), [directory]);
  const [, setCachedCount] = useState(0);
  const getMetadata = (entry: Entry) => cache.get(getCacheKey(entry));
  const missing = useMemo(() => entries.filter((entry) => !getMetadata(entry)), [entries, cache, cache.size]);
  const latest = useRef(missing);
  latest.current = missing;

  useAbortableEffect([cache, missing.length > 0], async (signal) => {
    if (missing.length === 0) return;
    for (let delayMs = DEBOUNCE_MS; await waitAndCheckActive(delayMs, signal); ) {
      const batch = takeFirstBatch(latest.current.filter((entry) => !getMetadata(entry)));
      const metadata = batch.length > 0 && (await fetchMetadata(directory.path, batch, signal));
      if (signal.aborted) return;
      if (metadata)
        for (const [index, entry] of batch.entries()) cache.set(getCacheKey(entry), metadata[index] ?? {});
      setCachedCount(cache.size);
      delayMs = metadata ? 0 : RETRY_MS;
    }
  });

  return { getMetadata, pendingCount: missing.length };
}

/** Adds `takenMs` to `entries` if `isEnabled`. The dates are applied together, so that the cards move only once. */
export function useDatesTaken(directory: DirectoryModel, entries: Entry[], isEnabled: boolean) {
  const media = useMemo(
    () => (isEnabled ? entries.filter((entry) => ["image", "video"].includes(guessKind(entry))) : []),
    [entries, isEnabled],
  );
  const { getMetadata, pendingCount } = useMetadata(directory, media);
  const addDate = (entry: Entry) => ({ ...entry, takenMs: parseTakenAt(getMetadata(entry)?.takenAt) });
  const isDone = pendingCount === 0;
  const datedEntries = useMemo(
    () => (isEnabled ? entries.map(addDate) : entries),
    [entries, isEnabled, isDone],
  );
  const progress = isDone ? undefined : { done: media.length - pendingCount, total: media.length };
  return { datedEntries, progress };
}

function getCacheKey({ name, version }: Entry): string {
  return `${name}\0${version}`;
}

/** Returns as many entries of one directory as fit in a request. */
function takeFirstBatch(entries: Entry[]): Entry[] {
  const { parent } = splitName(entries[0]?.name ?? "");
  let length = 0;
  return entries
    .filter(({ name }) => splitName(name).parent === parent)
    .slice(0, MAX_BATCH_NAMES)
    .filter(({ name }, index) => {
      length += String(new URLSearchParams({ name })).length;
      return index === 0 || length < MAX_NAMES_QUERY_LENGTH;
    });
}

/** Returns `undefined` if the request should be retried. */
async function fetchMetadata(directory: string, batch: Entry[], signal: AbortSignal) {
  const parts = batch.map(({ name }) => splitName(name));
  const path = joinChildPath(directory, parts[0]?.parent ?? "");
  const names = parts.map(({ base }) => base).join("/");
  const result = await getJson<Partial<Facts>[]>("info", { path, names }, signal);
  if (!(result instanceof ThumbnailError)) return result;
  return ["unreachable", "busy"].includes(result.code) ? undefined : [];
}

function parseTakenAt(takenAt?: string): number | undefined {
  // A date without a time would be parsed as UTC, and displayed as the previous day in the Americas.
  return Date.parse(takenAt?.length === 10 ? `${takenAt}T00:00` : (takenAt ?? "")) || undefined;
}
