// Caches fully loaded documents in this child, so that their next page renders quickly.
import type { Source } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import type { RenderableDocument } from "../../engines/libreoffice/render.ts";

export interface LoadedDocument {
  copy: RenderableDocument;
  /** Estimated size in bytes. */
  memory: number;
}

const MAX_DOCUMENT_COUNT = 4;
/** For all cached documents together. A larger one stays cached only until another document is loaded. */
const MAX_CACHE_BYTES = 256 * MiB;
const IDLE_MS = 30_000;

/** Least recently used first. */
const documentCache = new Map<string, LoadedDocument & { timer: NodeJS.Timeout }>();

/** Removes a document from the cache and returns it, so that nothing closes it while it is in use. */
export async function takeCachedDocument(source: Source): Promise<LoadedDocument | undefined> {
  const loaded = takeEntry(getCacheKey(source));
  if (loaded?.copy.isOpen()) return loaded;
  await loaded?.copy.close();
}

export async function cacheDocument(source: Source, loaded: LoadedDocument): Promise<void> {
  if (source.isUpload) return loaded.copy.close();
  const key = getCacheKey(source);
  const closeEntry = async () => takeEntry(key)?.copy.close();
  // A copy that cannot be removed now is deleted with the child's temporary directory.
  const timer = setTimeout(() => closeEntry().catch(() => {}), IDLE_MS).unref();
  documentCache.set(key, { ...loaded, timer });
}

/** Closes the least recently used documents until one of `memory` bytes fits. */
export async function evictDocuments(memory: number, { willCache }: { willCache: boolean }): Promise<void> {
  for (const key of documentCache.keys()) {
    const totalBytes = [...documentCache.values()].reduce((sum, entry) => sum + entry.memory, memory);
    if (documentCache.size + Number(willCache) <= MAX_DOCUMENT_COUNT && totalBytes <= MAX_CACHE_BYTES) return;
    await takeEntry(key)?.copy.close();
  }
}

function takeEntry(key: string): LoadedDocument | undefined {
  const entry = documentCache.get(key);
  clearTimeout(entry?.timer);
  documentCache.delete(key);
  return entry;
}

function getCacheKey({ path, changeToken }: Source): string {
  return JSON.stringify([path, changeToken]);
}
