import { useRef } from "preact/hooks";
import { useAbortableLayoutEffect } from "./effects.ts";

/**
 * Calls `handler` for key presses without Ctrl or Meta. It returns true to prevent the default action. With
 * `capture`, it runs before the other handlers.
 */
export function useKeys(handler: (event: KeyboardEvent) => boolean, capture = false): void {
  const latest = useRef(handler);
  latest.current = handler;
  useAbortableLayoutEffect([], (signal) => {
    const listener = (event: KeyboardEvent) => {
      if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.isComposing) return;
      if (latest.current(event)) event.preventDefault();
    };
    document.addEventListener("keydown", listener, { capture, signal });
  });
}
