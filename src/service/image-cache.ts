import { LRUCache } from "lru-cache";
import type { EncodedImage } from "../common/image-spec.ts";
import type { CacheLimits } from "../config/settings.ts";
import type { CacheKey, StoredResult } from "../operations/operation.ts";
import type { RenderResult } from "../operations/thumbnail/job.ts";
import { DiskCache } from "./disk-cache.ts";
import { computeDigest } from "./etag.ts";
import type { ResultCache } from "./pipeline.ts";

type StoredImage = StoredResult<Pick<RenderResult, "images">>;

/** Caches results of one image each, in memory and on disk. */
export class ImageCache implements ResultCache<StoredImage["value"]> {
  readonly #memory?: LRUCache<string, { result: StoredImage; fileName: string }>;
  readonly #disk?: DiskCache;

  /** @param root Distinguishes the keys of services that share `directory`. */
  constructor(
    limits: CacheLimits,
    directory: string,
    private readonly root: string,
    onError: (error: unknown) => void,
  ) {
    if (limits.memoryEntries > 0 && limits.memoryBytes > 0) {
      this.#memory = new LRUCache({
        max: limits.memoryEntries,
        maxSize: limits.memoryBytes,
        sizeCalculation: ({ result }) => getImage(result).data.length,
      });
    }
    if (limits.diskEntries > 0 && limits.diskBytes > 0)
      this.#disk = new DiskCache(directory, limits, onError);
  }

  async get(cacheKey: CacheKey) {
    const cached = this.#memory?.get(cacheKey.key);
    if (cached) {
      this.#disk?.touch(cached.fileName);
      return { result: cached.result, source: "memory" as const };
    }
    const fileName = this.#getFileName(cacheKey);
    const entry = await this.#disk?.get(fileName);
    if (!entry) return undefined;
    const { etag, assets, ...image } = entry;
    const result = { value: { images: [image] }, etag, assets };
    this.#memory?.set(cacheKey.key, { result, fileName });
    return { result, source: "disk" as const };
  }

  set(cacheKey: CacheKey, result: StoredImage): void {
    const fileName = this.#getFileName(cacheKey);
    this.#memory?.set(cacheKey.key, { result, fileName });
    this.#disk?.set(fileName, { ...getImage(result), etag: result.etag, assets: result.assets });
  }

  async flush(): Promise<void> {
    await this.#disk?.flush();
  }

  #getFileName({ key, fileExtension }: CacheKey): string {
    return `${computeDigest(`${this.root}\0${key}`)}.${fileExtension}`;
  }
}

function getImage({ value }: StoredImage): EncodedImage {
  return value.images[0] as EncodedImage;
}
