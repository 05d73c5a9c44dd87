import pMap from "p-map";
import { DEFAULT_CARD_DPRS } from "../common/card-sizes.ts";
import { asProofsheetError, type ProofsheetError } from "../common/errors.ts";
import { type PictureSpec, resolveImageSpec } from "../common/image-spec.ts";
import type { Settings } from "../config/settings.ts";
import { renderThumbnails } from "../operations/thumbnail/operation.ts";
import { walkTree } from "../storage/listing.ts";
import type { FileService } from "./file-service.ts";

export type WarmResult =
  | { path: string; outcome: "made" | "cached"; imageCount: number; bytes: number }
  | { path: string; outcome: "skipped" | "failed"; error: ProofsheetError };

export interface WarmOptions {
  specs: PictureSpec[];
  signal: AbortSignal;
  /** Called with all the paths before any image is rendered. */
  onPathsListed(paths: string[]): void;
  onDone(result: WarmResult): void;
}

/** Renders `specs` for every file and directory under the root, through the service's queue and caches. */
export async function warmCache(
  service: FileService,
  settings: Pick<Settings, "queue" | "assets">,
  { specs, signal, onPathsListed, onDone }: WarmOptions,
): Promise<void> {
  const paths: string[] = [];
  for await (const { path } of walkTree(service.storage)) {
    signal.throwIfAborted();
    paths.push(path);
  }
  onPathsListed(paths);
  const options = { signal, assets: settings.assets ?? true };
  async function warmAndReport(path: string): Promise<void> {
    try {
      onDone(await warmPath(service, path, specs, options));
    } catch (cause) {
      signal.throwIfAborted();
      const error = asProofsheetError(cause);
      const isFailure = !["unsupported", "denied", "not-found", "encrypted"].includes(error.code);
      onDone({ path, outcome: isFailure ? "failed" : "skipped", error });
    }
  }
  await pMap(paths, warmAndReport, { concurrency: settings.queue.admitted });
}

/**
 * Returns the specs that the browse page requests at the default card size, on a standard and on a high-density screen.
 */
export function getBrowsePageSpecs(): PictureSpec[] {
  const themes = ["light", "dark"] as const;
  return themes.flatMap((theme) => DEFAULT_CARD_DPRS.map((dpr) => resolveImageSpec({ theme, dpr })));
}

async function warmPath(
  service: FileService,
  path: string,
  specs: PictureSpec[],
  options: { signal: AbortSignal; assets: boolean },
): Promise<WarmResult> {
  // Keyed by ETag, since most files have the same image in both themes.
  const lengths = new Map<string, number>();
  let isGenerated = false;
  for (const spec of specs) {
    const { value, etag, source } = await service.runToCompletion(renderThumbnails([spec]), path, options);
    lengths.set(etag, value.images[0]?.data.length ?? 0);
    isGenerated ||= source === "generated";
  }
  const bytes = [...lengths.values()].reduce((sum, length) => sum + length);
  return { path, outcome: isGenerated ? "made" : "cached", imageCount: lengths.size, bytes };
}
