import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { selectCardDpr } from "../../../common/card-sizes.ts";
import { type Entry, joinChildPath, splitName } from "../data/api.ts";
import type { DirectoryModel } from "../data/directory-model.ts";
import { formatDate, guessKind } from "../data/entries.ts";
import { type Navigation, savedPositions } from "../data/navigation.ts";
import type { Theme } from "../data/preferences.ts";
import { useMetadata } from "../data/use-metadata.ts";
import { clamp } from "../measure.ts";
import { cardSettings } from "../thumbnail.tsx";
import { useKeys } from "../use-keys.ts";
import { Card } from "./card.tsx";
import { FastScroll } from "./fast-scroll.tsx";
import { getIndexAfterKey, isTyping } from "./keys.ts";
import { useCollageRevalidation } from "./use-collage-revalidation.ts";
import { useScroller } from "./use-scroller.ts";

interface Props {
  navigation: Navigation;
  entries: Entry[];
  complete: boolean;
  directory: DirectoryModel;
  cardSize: number;
  theme: Theme;
  /** Rendered when there are no entries. */
  children: ComponentChildren;
}

/** A grid of more screens than this gets a handle on a touch screen. */
const FAST_SCROLL_MIN_SCREENS = 6;
const SORT_AND_FILTER_KEYS = ["filter", "includesSubdirectories", "sort", "reversed"] as const;

const isVideo = (entry: Entry) => guessKind(entry) === "video";

/** The cards of one visit to a directory. Only those near the viewport, and the selected one, are rendered. */
export function Grid({ navigation, entries, complete, directory, cardSize, theme, children }: Props) {
  const { urlState, visit, getDirectoryLink, getPreviewLink } = navigation;
  const scroller = useScroller(entries, cardSize);
  const { layout, offset, scrollTo } = scroller;
  const { session, connection } = directory.listing;
  const saved = savedPositions.get(visit);
  const refs = useRef({
    toRestore: saved,
    // A grid that was only scrolled has no card to restore focus to.
    shouldFocus: saved !== undefined && (saved.top === undefined || saved.selected !== undefined),
    lastIndex: 0,
    /** The last focused card, which may not be selected. */
    focused: undefined as string | undefined,
    firstInView: undefined as string | undefined,
    urlState,
  }).current;
  const [selected, setSelected] = useState(refs.toRestore?.selected);
  const findIndexByName = (name?: string) => (name ? entries.findIndex((entry) => entry.name === name) : -1);
  const selectedIndex = useMemo(() => findIndexByName(selected), [entries, selected]);
  const focusedIndex = useMemo(() => findIndexByName(refs.focused), [entries, refs.focused]);
  const activeIndex = selectedIndex >= 0 ? selectedIndex : focusedIndex;
  // When the selected file is removed, its neighbor becomes current.
  const currentIndex = activeIndex >= 0 ? activeIndex : clamp(refs.lastIndex, 0, entries.length - 1);
  refs.lastIndex = currentIndex;

  const firstInView = Math.min(Math.floor(scroller.top), entries.length - 1);
  const position = { top: scroller.top, first: scroller.top > 0 ? entries[firstInView]?.name : undefined };

  const selectIndex = (index: number) => {
    refs.shouldFocus = true;
    setSelected(entries[index]?.name);
    scrollTo(layout.getOffsetToReveal(index, offset));
    if (index === currentIndex) focusCurrent();
  };
  const focusCurrent = () =>
    scroller.ref.current?.querySelector<HTMLElement>('.card[tabindex="0"]')?.focus({ preventScroll: true });
  const openEntry = ({ name, type }: Entry) => {
    setSelected(name);
    savedPositions.set(visit, { ...position, selected: name });
    if (type === "folder") navigation.openDirectory(joinChildPath(urlState.path, name));
    else navigation.openPreview(name);
  };

  // A long listing is paginated, so the saved position is restored only once its entries have loaded.
  useLayoutEffect(() => {
    const { toRestore } = refs;
    if (!toRestore || !scroller.isMeasured) return;
    const firstIndex = findIndexByName(toRestore.first);
    const top = firstIndex >= 0 ? firstIndex + ((toRestore.top ?? 0) % 1) : toRestore.top;
    const requiredCount = top === undefined ? 0 : top + (layout.rowsInView + 2) * layout.columns;
    const isTargetMissing =
      top === undefined
        ? toRestore.selected !== undefined && selectedIndex < 0
        : toRestore.first !== undefined && firstIndex < 0;
    if (!complete && offset === 0 && (isTargetMissing || entries.length < requiredCount)) return;
    refs.toRestore = undefined;
    if (offset > 0) return;
    if (top !== undefined) scrollTo(layout.toOffset(top), top);
    else if (selectedIndex >= 0) scrollTo(layout.getOffsetToReveal(selectedIndex, 0));
  }, [layout, complete]);

  useLayoutEffect(() => {
    const previous = refs.urlState;
    refs.urlState = urlState;
    if (SORT_AND_FILTER_KEYS.some((key) => previous[key] !== urlState[key])) {
      // Shortening the filter keeps the previous match selected, or the subdirectory that contains it.
      const isWidened = previous.filter !== urlState.filter && previous.filter.startsWith(urlState.filter);
      const retainedIndex = isWidened ? findIndexByName((selected ?? refs.firstInView)?.split("/")[0]) : -1;
      Object.assign(refs, { lastIndex: 0, focused: undefined });
      setSelected(entries[retainedIndex]?.name);
      scrollTo(retainedIndex < 0 ? 0 : layout.getOffsetToReveal(retainedIndex, 0));
    } else if (!urlState.view && findIndexByName(previous.view) >= 0)
      selectIndex(findIndexByName(previous.view));
  }, [urlState]);

  useLayoutEffect(() => {
    if (!refs.toRestore) savedPositions.set(visit, { ...position, selected });
    refs.firstInView = entries[firstInView]?.name;
    const focused = document.activeElement;
    const mayTakeFocus = focused === document.body || scroller.ref.current?.contains(focused);
    if (refs.shouldFocus && mayTakeFocus) focusCurrent();
  });

  useKeys((event) => {
    const { key, altKey, repeat } = event;
    const target = event.target as Element;
    const inGrid = scroller.ref.current?.contains(target);
    const entry = entries[currentIndex];
    if (!entry || altKey || urlState.view || target.matches("input, select")) return false;
    if (key === "Enter" || (key === " " && !isTyping(event))) {
      if (inGrid && !repeat) openEntry(entry);
      return Boolean(inGrid);
    }
    // PageUp and PageDown move relative to the viewport if the selection has been scrolled out of it.
    const isOffScreen = key.startsWith("Page") && !layout.isInView(currentIndex, offset);
    const lastRowOffset = key === "PageDown" ? (layout.rowsInView - 1) * layout.columns : 0;
    const fromIndex = isOffScreen ? Math.min(firstInView + lastRowOffset, entries.length - 1) : currentIndex;
    const index = getIndexAfterKey(event, fromIndex, entries, layout);
    if (index === undefined) return false;
    // Releases the focus from a toolbar button.
    if (!inGrid) (target as HTMLElement).blur();
    // With nothing selected, the first arrow key picks the first card in view.
    const isFirstSelection = !inGrid && selected === undefined && key.startsWith("Arrow");
    selectIndex(isFirstSelection ? firstInView : index);
    return true;
  });

  const indexes = scroller.isMeasured ? layout.getRenderedIndexes(offset) : [];
  if (indexes.length > 0 && !indexes.includes(currentIndex)) indexes.push(currentIndex);
  indexes.sort((a, b) => a - b);
  const videos = indexes.flatMap((index) => entries[index] ?? []).filter(isVideo);
  const { getMetadata } = useMetadata(directory, videos);
  useCollageRevalidation(scroller.ref, connection !== "disconnected" && !urlState.view);
  cardSettings.dpr = selectCardDpr(layout.imageSize, devicePixelRatio);
  const topEntry = entries[firstInView];
  const isSortedByDate = ["date", "taken"].includes(urlState.sort);

  return (
    <main class="scroller" ref={scroller.ref} onScroll={scroller.onScroll} tabIndex={-1}>
      {topEntry && layout.maxOffset > FAST_SCROLL_MIN_SCREENS * scroller.viewHeight && (
        <FastScroll
          fraction={offset / layout.maxOffset}
          viewHeight={scroller.viewHeight}
          label={isSortedByDate ? formatDate(topEntry) : splitName(topEntry.name).base}
          onDrag={(fraction) => scrollTo(clamp(fraction, 0, 1) * layout.maxOffset)}
        />
      )}
      {entries.length === 0 ? (
        children
      ) : (
        <div
          class="grid"
          role="listbox"
          aria-label="Files and folders"
          style={{ height: `${layout.scrollHeight}px`, "--card-width": `${layout.cardWidth}px` }}
        >
          {indexes.map((index) => {
            const entry = entries[index] as Entry;
            const path = joinChildPath(urlState.path, entry.name);
            return (
              <Card
                key={entry.type + entry.name}
                entry={entry}
                path={path}
                href={entry.type === "folder" ? getDirectoryLink(path) : getPreviewLink(entry.name)}
                theme={theme}
                session={session}
                duration={getMetadata(entry)?.duration}
                dpr={cardSettings.dpr}
                left={layout.getLeft(index)}
                top={layout.getOffset(index) - offset + scroller.scrollTop}
                index={index}
                count={complete ? entries.length : -1}
                selected={index === selectedIndex}
                tabStop={index === currentIndex}
                onFocus={() => {
                  refs.focused = entry.name;
                  if (index !== currentIndex) setSelected(entry.name);
                }}
                onOpen={() => openEntry(entry)}
              />
            );
          })}
        </div>
      )}
    </main>
  );
}
