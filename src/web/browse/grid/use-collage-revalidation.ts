import type { RefObject } from "preact";
import type { ThumbnailElement } from "../../client/index.ts";
import { useAbortableEffect } from "../effects.ts";

const INITIAL_INTERVAL_MS = 2000;
const MAX_INTERVAL_MS = 15_000;
const BACKOFF_FACTOR = 1.2;

/**
 * Revalidates the visible collages, with a backoff that resets when the window is focused. Events cannot do this: a
 * collage may show files at any depth, and watching an entire tree is unbounded.
 */
export function useCollageRevalidation(grid: RefObject<HTMLElement | null>, enabled: boolean): void {
  useAbortableEffect([enabled], (signal) => {
    if (!enabled) return;
    const revalidateCollages = (intervalMs: number) => {
      clearTimeout(timer);
      for (const collage of grid.current?.querySelectorAll<ThumbnailElement>("[kind=folder]") ?? [])
        collage.revalidate();
      const nextIntervalMs = Math.min(intervalMs * BACKOFF_FACTOR, MAX_INTERVAL_MS);
      timer = setTimeout(revalidateCollages, intervalMs, nextIntervalMs);
    };
    const restartPolling = () => revalidateCollages(INITIAL_INTERVAL_MS);
    let timer = setTimeout(restartPolling, INITIAL_INTERVAL_MS);
    addEventListener("focus", restartPolling, { signal });
    signal.addEventListener("abort", () => clearTimeout(timer));
  });
}
