import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Entry } from "../data/api.ts";
import { useSize } from "../measure.ts";
import { GridLayout } from "./layout.ts";

/** Measures the scrolling element, and keeps the same entries in view when the layout or the entries change. */
export function useScroller(entries: Entry[], cardSize: number) {
  const count = entries.length;
  const ref = useRef<HTMLElement>(null);
  const view = useSize(ref);
  const [scrollTop, setScrollTop] = useState(0);
  const layout = useMemo(() => new GridLayout(count, cardSize, view), [count, cardSize, view]);
  /** The exact `top` is kept beside the rounded scrollTop, so that layout changes cause no drift. */
  const anchor = useRef({ top: 0, scrollTop: 0, entries }).current;

  const scrollTo = (offset: number, top = layout.toScrollIndex(offset)) => {
    const element = ref.current as HTMLElement;
    element.scrollTop = Math.round(offset / layout.scrollScale);
    Object.assign(anchor, { top, scrollTop: element.scrollTop });
    setScrollTop(element.scrollTop);
  };

  useLayoutEffect(
    () => scrollTo(layout.toOffset(anchor.top), anchor.top),
    [layout.columns, layout.rowHeight, layout.scrollScale],
  );

  useLayoutEffect(() => {
    const { top, entries: previousEntries } = anchor;
    anchor.entries = entries;
    // At the top, new entries are shown instead of anchoring the scroll position.
    if (top === 0) return;
    const indexes = new Map(entries.map(({ name }, index) => [name, index]));
    const first = Math.floor(top);
    const firstRemaining = previousEntries.slice(first).find(({ name }) => indexes.has(name));
    const index = firstRemaining && indexes.get(firstRemaining.name);
    if (index === undefined || index === first) return;
    const newTop = index + (top % 1);
    scrollTo(layout.toOffset(newTop), newTop);
  }, [entries]);

  return {
    ref,
    viewHeight: view.height,
    layout,
    isMeasured: view.width > 0,
    scrollTop,
    offset: scrollTop * layout.scrollScale,
    top: anchor.top,
    scrollTo,
    onScroll() {
      const { scrollTop } = ref.current as HTMLElement;
      const top = layout.toScrollIndex(scrollTop * layout.scrollScale);
      if (scrollTop !== anchor.scrollTop) Object.assign(anchor, { top, scrollTop });
      setScrollTop(scrollTop);
    },
  };
}
