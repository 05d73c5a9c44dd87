import { LRUCache } from "lru-cache";
import type { StoredResult } from "../operations/operation.ts";
import type { ResultCache } from "./pipeline.ts";

/** Returns an in-memory cache for JSON values, whose keys and serialized values total at most `maxBytes`. */
export function createMemoryCache(maxBytes: number): ResultCache {
  const results = new LRUCache<string, StoredResult<unknown>>({
    maxSize: maxBytes,
    sizeCalculation: ({ value }, key) => key.length + JSON.stringify(value).length,
  });
  return {
    async get({ key }) {
      const result = results.get(key);
      return result && { result, source: "memory" };
    },
    set: ({ key }, result) => void results.set(key, result),
  };
}
