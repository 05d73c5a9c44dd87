// One observer of each kind serves all elements. Each reports the initial state and every change, until the signal
// aborts.

export const watchVisibility = createWatcher<IntersectionObserverEntry>(
  (callback) => new IntersectionObserver(callback),
);
export const watchSize = createWatcher<ResizeObserverEntry>((callback) => new ResizeObserver(callback));

function createWatcher<Entry extends { target: Element }>(
  createObserver: (callback: (entries: Entry[]) => void) => IntersectionObserver | ResizeObserver,
) {
  const listeners = new WeakMap<Element, (entry: Entry) => void>();
  let observer: ReturnType<typeof createObserver> | undefined;
  return (element: Element, listener: (entry: Entry) => void, signal: AbortSignal): void => {
    observer ??= createObserver((entries) => {
      for (const entry of entries) listeners.get(entry.target)?.(entry);
    });
    listeners.set(element, listener);
    observer.observe(element);
    signal.addEventListener("abort", () => {
      listeners.delete(element);
      observer?.unobserve(element);
    });
  };
}
