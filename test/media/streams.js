// Reads an HLS stream as a player does.
import { join } from "node:path";
import { createTempDirectory } from "../support/files.js";

export async function fetchText(url, init) {
  const response = await fetch(url, init);
  if (!response.ok) throw new Error(`${response.status} ${await response.text()}`);
  return response.text();
}

/** Returns the URLs in the playlist at `url`. */
export async function fetchPlaylistUrls(url, init) {
  const matches = (await fetchText(url, init)).matchAll(/^[^#\n].*|(?<=URI=")[^"]+/gm);
  return [...matches].map(([relative]) => new URL(relative, url));
}

/** Returns each rendition's playlist URL by rendition name. */
export async function fetchRenditionUrls(base, query, init) {
  const urls = await fetchPlaylistUrls(`${base}/api/stream?${new URLSearchParams(query)}`, init);
  return Object.fromEntries(urls.map((url) => [url.searchParams.get("rendition"), url]));
}

/**
 * Downloads a rendition's segments into one file. They are requested in reverse order, since no segment may depend on
 * the previous one.
 */
export async function downloadRendition(playlist) {
  const segments = [];
  for (const url of (await fetchPlaylistUrls(playlist)).reverse()) {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`${url.search}: ${await response.text()}`);
    segments.unshift(Buffer.from(await response.arrayBuffer()));
  }
  return {
    count: segments.length,
    path: join(createTempDirectory({ "all.ts": Buffer.concat(segments) }), "all.ts"),
  };
}
