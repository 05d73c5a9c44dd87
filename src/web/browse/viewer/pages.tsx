import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { ThumbnailError } from "../../client/index.ts";
import { loader } from "../data/api.ts";
import { formatCount, guessKind } from "../data/entries.ts";
import { useAbortableEffect } from "../effects.ts";
import { clamp, readImageSize, useSize } from "../measure.ts";
import { Thumbnail } from "../thumbnail.tsx";
import { Spinner } from "../ui/empty-state.tsx";
import { useKeys } from "../use-keys.ts";
import { Controls, Failure, ZoomButtons } from "./controls.tsx";
import { type Point, usePinch } from "./gestures.ts";
import type { ThumbnailOutcome, ViewedFile } from "./viewed-file.ts";

interface Props {
  file: ViewedFile;
  isHidden: boolean;
  /** Absent until the metadata has loaded. If it is "unknown", pages are added until one is not found. */
  pageCount?: number | "unknown";
  firstPage: number;
  onPage(page: number): void;
  /** Called for every loaded page, and for a failure that leaves nothing to show. */
  onOutcome(outcome: ThumbnailOutcome): void;
  children: ComponentChildren;
}

const GAP = 12;
const READING_WIDTH = 900;
/** The aspect ratio of a page that has not loaded yet. */
const ASPECT_RATIO_BY_KIND: Record<string, number> = { slides: 16 / 9, table: 1 };
const A4_ASPECT_RATIO = Math.SQRT1_2;
const PAGE_LABEL_BY_KIND: Record<string, string> = { slides: "Slide", table: "Sheet" };
const [MIN_ZOOM, MAX_ZOOM] = [0.25, 4];
/** A preview's box in CSS pixels. Only its density grows with the zoom, so that a sheet shows the same cells. */
const PREVIEW_BOX_SIZE = 960;

/**
 * A document's pages in one column. Only those near the viewport are rendered, so the cost is independent of the page
 * count.
 */
export function Pages({ file, isHidden, pageCount, firstPage, onPage, onOutcome, children }: Props) {
  const { entry, path, theme } = file;
  const kind = guessKind(entry);
  const pageLabel = PAGE_LABEL_BY_KIND[kind] ?? "Page";
  const ref = useRef<HTMLElement>(null);
  const viewport = useSize(ref);
  const [aspectRatios, setAspectRatios] = useState(new Map<number, number>());
  const [failures, setFailures] = useState(new Map<number, ThumbnailError>());
  const [zoom, setZoom] = useState(1);
  const [targetPage, setTargetPage] = useState(firstPage);
  const [scrollTop, setScrollTop] = useState(0);
  /** The document position that stays at `point` in the viewport when sizes change. `y` is in pages, from 0. */
  const anchor = useRef({ x: 0.5, y: firstPage - 1, point: undefined as Point | undefined });
  const lastScroll = useRef({ top: 0, left: 0 });

  const isCountKnown = typeof pageCount === "number";
  const count = isCountKnown ? pageCount : estimatePageCount(pageCount, aspectRatios, failures, firstPage);
  const currentPage = Math.min(targetPage, count);
  const [defaultAspectRatio = ASPECT_RATIO_BY_KIND[kind] ?? A4_ASPECT_RATIO] = aspectRatios.values();
  // A slide fits entirely in the viewport, and a portrait page is limited to `READING_WIDTH`.
  const fittedWidth = Math.min(
    viewport.width - 2 * GAP,
    defaultAspectRatio > 1.1 ? (viewport.height - GAP) * defaultAspectRatio : READING_WIDTH,
  );
  const width = Math.max(1, Math.round(fittedWidth * zoom));
  const fullWidth = Math.max(viewport.width, width + 2 * GAP);
  const pageTops = useMemo(() => {
    const tops = [0];
    for (let page = 1, top = 0; page <= count; page++) {
      top += Math.round(width / (aspectRatios.get(page) ?? defaultAspectRatio)) + GAP;
      tops.push(top);
    }
    return tops;
  }, [count, width, aspectRatios]);
  const getPageTop = (page: number) => pageTops[page - 1] ?? 0;
  const getPageStride = (page: number) => getPageTop(page + 1) - getPageTop(page);
  const getPageAt = (y: number) => clamp(pageTops.findLastIndex((top) => top <= y) + 1, 1, count);

  const saveAnchor = (point?: Point) => {
    const { scrollLeft, scrollTop } = ref.current as HTMLElement;
    const y = scrollTop + (point?.y ?? 0);
    const page = getPageAt(y);
    const x = (scrollLeft + (point?.x ?? viewport.width / 2)) / fullWidth;
    anchor.current = { x, y: page - 1 + (y - getPageTop(page)) / getPageStride(page), point };
  };
  const restoreAnchor = () => {
    const element = ref.current as HTMLElement;
    const { x, y, point = { x: viewport.width / 2, y: 0 } } = anchor.current;
    const page = Math.min(count, Math.floor(y) + 1);
    element.scrollTo(x * fullWidth - point.x, getPageTop(page) + (y % 1) * getPageStride(page) - point.y);
    lastScroll.current = { top: element.scrollTop, left: element.scrollLeft };
    setScrollTop(element.scrollTop);
  };
  const onScroll = () => {
    const { scrollTop: top, scrollLeft: left, scrollHeight } = ref.current as HTMLElement;
    if (top === lastScroll.current.top && left === lastScroll.current.left) return;
    lastScroll.current = { top, left };
    saveAnchor();
    setScrollTop(top);
    const isAtEnd = top > 0 && top + viewport.height >= scrollHeight - 1;
    const center = top + Math.min(viewport.height, getPageStride(getPageAt(top))) / 2;
    setTargetPage(isAtEnd ? count : getPageAt(center));
  };
  const goToPage = (page: number) => {
    const target = clamp(page, 1, count);
    anchor.current = { x: anchor.current.x, y: target - 1, point: undefined };
    setTargetPage(target);
    restoreAnchor();
  };
  const zoomBy = (factor: number, point = { x: viewport.width / 2, y: 0 }) => {
    saveAnchor(point);
    setZoom((previous) => clamp(previous * factor, MIN_ZOOM, MAX_ZOOM));
  };

  useLayoutEffect(restoreAnchor, [pageTops, viewport]);
  usePinch(ref, false, zoomBy);
  useEffect(() => void (currentPage !== firstPage && onPage(currentPage)), [currentPage]);
  useKeys(({ key, target }) => {
    // PageUp and PageDown move by one page if it fits the viewport, and otherwise scroll.
    const isPageFitted = getPageStride(currentPage) <= viewport.height + GAP;
    const pagingKeys = isPageFitted ? { PageUp: currentPage - 1, PageDown: currentPage + 1 } : {};
    const pages: Record<string, number | undefined> = { Home: 1, End: count, ...pagingKeys };
    const page = pages[key];
    if (page === undefined || count === 1 || (target as Element).matches("input")) return false;
    goToPage(page);
    return true;
  }, true);

  const dpr = (width * devicePixelRatio) / Math.min(1, defaultAspectRatio) > 2.6 * PREVIEW_BOX_SIZE ? 4 : 2;
  const getPageRequest = (page: number) => ({
    preview: true,
    page: page > 1 ? page : undefined,
    ...(dpr > 2 && { width: PREVIEW_BOX_SIZE, height: PREVIEW_BOX_SIZE, dpr }),
  });
  const [first, last] = [getPageAt(scrollTop - viewport.height), getPageAt(scrollTop + 2 * viewport.height)];
  const lastVisiblePage = getPageAt(scrollTop + viewport.height);
  const canPrefetch = !isHidden && aspectRatios.has(lastVisiblePage) && lastVisiblePage < count;
  useAbortableEffect([canPrefetch && lastVisiblePage], (signal) => {
    const request = { path, theme, version: entry.version, ...getPageRequest(lastVisiblePage + 1) };
    // A failure is ignored, since the page is requested again when it comes into view.
    if (canPrefetch) loader.load(request, { signal }).catch(() => {});
  });

  const handleOutcome = async (page: number, outcome: ThumbnailOutcome) => {
    if (outcome instanceof ThumbnailError) {
      setFailures((previous) => new Map(previous).set(page, outcome));
      if (aspectRatios.size === 0 && !pageCount && (page === 1 || outcome.code !== "not-found"))
        onOutcome(outcome);
      return;
    }
    onOutcome(outcome);
    const size = aspectRatios.has(page) ? undefined : await readImageSize(outcome.blob);
    if (size) setAspectRatios((previous) => new Map(previous).set(page, size.width / size.height));
  };
  const renderFailure = (page: number) => {
    const error = failures.get(page);
    return error && <Failure error={error} onRetry={() => loader.refresh()} />;
  };
  const renderedCount = isHidden || viewport.width === 0 ? 0 : last - first + 1;
  const renderedPages = Array.from({ length: renderedCount }, (_, index) => first + index);
  return (
    <>
      <section
        class="pages scrollable"
        ref={ref}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must reach a scroll container
        tabIndex={0}
        aria-label={`${pageLabel}s`}
        onScroll={onScroll}
      >
        <div style={{ width: `${width}px`, height: `${getPageTop(count + 1) - GAP}px` }}>
          {renderedPages.map((page) => (
            <div
              key={page}
              class="page"
              style={{ top: `${getPageTop(page)}px`, height: `${getPageStride(page) - GAP}px` }}
            >
              <Spinner />
              <Thumbnail
                {...file}
                {...getPageRequest(page)}
                alt={`${pageLabel} ${page}`}
                onOutcome={(outcome) => handleOutcome(page, outcome)}
              />
              {renderFailure(page)}
            </div>
          ))}
        </div>
      </section>
      {kind === "table" && <p class="footnote">Each sheet shows only its first rows and columns.</p>}
      <Controls>
        <PageField
          label={pageLabel}
          page={currentPage}
          count={isCountKnown ? count : undefined}
          onJump={goToPage}
        />
        <ZoomButtons
          scale={Math.abs(zoom - 1) < 0.01 ? undefined : zoom}
          canZoomOut={zoom > MIN_ZOOM}
          canZoomIn={zoom < MAX_ZOOM}
          onZoom={zoomBy}
          onToggle={() => zoomBy(Math.abs(zoom - 1) < 0.01 ? 2 : 1 / zoom)}
        />
        {children}
      </Controls>
    </>
  );
}

/** Returns the number of pages known to exist. A `firstPage` past the end falls back to page 1. */
function estimatePageCount(
  pageCount: "unknown" | undefined,
  aspectRatios: Map<number, number>,
  failures: Map<number, ThumbnailError>,
  firstPage: number,
): number {
  const isMissing = (page: number) => failures.get(page)?.code === "not-found";
  if (aspectRatios.size === 0) return isMissing(firstPage) ? 1 : firstPage;
  const lastLoadedPage = Math.max(...aspectRatios.keys());
  return pageCount && !isMissing(lastLoadedPage + 1) ? lastLoadedPage + 1 : lastLoadedPage;
}

/** An editable page number, followed by `count`: "3 of 14". */
function PageField(props: { label: string; page: number; count?: number; onJump(page: number): void }) {
  const { label, page, count, onJump } = props;
  const [inputText, setInputText] = useState<string>();
  const total = count ? `of ${formatCount(count)}` : "of …";
  return (
    <form
      class="page-field"
      onSubmit={(event) => {
        event.preventDefault();
        const pageNumber = Number.parseInt(inputText?.replace(/\D/g, "") ?? "", 10);
        if (pageNumber >= 0) onJump(pageNumber);
        document.querySelector<HTMLElement>(".pages")?.focus();
      }}
    >
      <input
        aria-label={label}
        inputMode="numeric"
        enterKeyHint="go"
        autocomplete="off"
        style={{ width: `${String(count ?? page).length + 2}ch` }}
        value={inputText ?? page}
        onFocus={({ currentTarget }) => currentTarget.select()}
        onInput={({ currentTarget }) => setInputText(currentTarget.value)}
        onBlur={() => setInputText(undefined)}
      />
      <span aria-hidden="true">{total}</span>
      <span class="visually-hidden" aria-live="polite">{`${label} ${page} ${count ? total : ""}`}</span>
    </form>
  );
}
