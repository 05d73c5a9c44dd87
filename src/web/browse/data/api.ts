import type { Listing, ListingEntry } from "../../../storage/listing.ts";
import { sharedLoader, ThumbnailError } from "../../client/index.ts";

/** A search result's `name` is its path relative to the current directory. */
export interface Entry extends ListingEntry {
  /** The capture time. Set only while the grid is sorted by it. */
  takenMs?: number;
}

export type Query = Record<string, string>;

export interface ChangeEventData {
  changed: ListingEntry[];
  removed: string[];
}

/** The page may be mounted under any prefix, and its URL may lack the trailing slash. This script is in assets/. */
const baseUrl = new URL("..", import.meta.url);

const HEALTH_CHECK_TIMEOUT_MS = 4000;

export const loader = sharedLoader(baseUrl);

export function createRandomId(): string {
  return Math.random().toString(36).slice(2);
}

export function buildApiUrl(route: string, query: Query): string {
  return `${baseUrl}api/${route}?${new URLSearchParams(query)}`;
}

/** Returns an error instead of throwing it, because the page shows every error as a state. */
export async function getJson<Body>(route: string, query: Query, signal?: AbortSignal) {
  try {
    // Always revalidates, since the user may have changed. The browser's cache avoids the download.
    const response = await fetch(buildApiUrl(route, query), { signal, cache: "no-cache" });
    const isJson = response.ok && response.headers.get("Content-Type")?.includes("json");
    return await (isJson ? (response.json() as Promise<Body>) : ThumbnailError.fromResponse(response));
  } catch {
    return ThumbnailError.unreachable();
  }
}

export function fetchListingPage(query: Query, signal?: AbortSignal) {
  return getJson<Listing>("list", query, signal);
}

/** Whether the server responds within the timeout. A hung server accepts connections, so its requests never fail. */
export function isServerResponsive(): Promise<boolean> {
  const signal = AbortSignal.timeout(HEALTH_CHECK_TIMEOUT_MS);
  return fetch(`${baseUrl}healthz`, { signal }).then(Boolean, () => false);
}

export function splitPath(path: string): string[] {
  return path.split("/").filter((name) => name !== "" && name !== ".");
}

export function joinPath(segments: string[]): string {
  return segments.join("/") || ".";
}

export function joinChildPath(directory: string, name: string): string {
  return joinPath(splitPath(`${directory}/${name}`));
}

/** Splits `name` into its base name and, for a search result, its parent path. */
export function splitName(name: string): { parent: string; base: string } {
  const slashIndex = name.lastIndexOf("/");
  return { parent: name.slice(0, Math.max(0, slashIndex)), base: name.slice(slashIndex + 1) };
}
