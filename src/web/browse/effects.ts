import { useEffect, useLayoutEffect } from "preact/hooks";

type AbortableEffect = (signal: AbortSignal) => unknown;

/** Like `useEffect`, but the cleanup aborts the signal that `effect` receives. */
export function useAbortableEffect(dependencies: unknown[], effect: AbortableEffect): void {
  useEffect(() => startEffect(effect), dependencies);
}

/** The `useLayoutEffect` form of `useAbortableEffect`. */
export function useAbortableLayoutEffect(dependencies: unknown[], effect: AbortableEffect): void {
  useLayoutEffect(() => startEffect(effect), dependencies);
}

function startEffect(effect: AbortableEffect): () => void {
  const controller = new AbortController();
  effect(controller.signal);
  return () => controller.abort();
}

/** Waits for `delayMs`, and then resolves with whether `signal` is still not aborted. */
export function waitAndCheckActive(delayMs: number, signal: AbortSignal): Promise<boolean> {
  return new Promise((resolve) => setTimeout(() => resolve(!signal.aborted), delayMs));
}
