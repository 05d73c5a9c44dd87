import { useLayoutEffect, useState } from "preact/hooks";
import { createRandomId, joinPath, splitPath } from "./api.ts";
import { readStored, writeStored } from "./preferences.ts";
import { type SortAndFilter, type SortKey, sortLabels } from "./sorting.ts";

/** All state that is stored in the URL. */
interface UrlState extends SortAndFilter {
  path: string;
  /** The name of the file in the preview. */
  view?: string;
  /** The page that the preview shows. */
  page?: number;
}

interface HistoryState {
  /** Identifies one visit to a directory. Each visit has its own scroll position. */
  visit: string;
  /** Whether the previous history entry is the grid from which this preview was opened. */
  openedFromGrid?: boolean;
}

export interface Navigation {
  urlState: UrlState;
  visit: string;
  /** Whether this URL was reached by a page load, Back or Forward, and not by a click or key. */
  fromHistory: boolean;
  getDirectoryLink(path: string): string;
  getPreviewLink(name: string): string;
  openDirectory(path: string): void;
  openPreview(name: string): void;
  closePreview(): void;
  /** Changes the URL without adding to the history. */
  replace(fields: Partial<UrlState>): void;
}

const INITIAL_DIRECTORY_STATE = { filter: "", includesSubdirectories: false, view: undefined };

export function useNavigation(): Navigation {
  const [{ urlState, state, fromHistory }, setCurrent] = useState(readLocation);
  useLayoutEffect(() => {
    window.onpopstate = () => setCurrent(readLocation());
  }, []);

  const navigateTo = (method: "pushState" | "replaceState", next: UrlState, nextState: HistoryState) => {
    setCurrent({ urlState: next, state: nextState, fromHistory: false });
    try {
      history[method](nextState, "", buildUrl(next));
    } catch {
      // Safari rejects more than 100 history changes in 10 seconds, as from key repeat.
    }
  };
  const replace = (fields: Partial<UrlState>) =>
    navigateTo("replaceState", { ...urlState, ...fields }, state);
  const getDirectoryState = (path: string) => ({ ...urlState, ...INITIAL_DIRECTORY_STATE, path });

  return {
    urlState,
    visit: state.visit,
    fromHistory,
    replace,
    getDirectoryLink: (path) => buildUrl(getDirectoryState(path)),
    getPreviewLink: (view) => buildUrl({ ...urlState, view, page: undefined }),
    openPreview: (view) =>
      navigateTo("pushState", { ...urlState, view, page: undefined }, { ...state, openedFromGrid: true }),
    closePreview() {
      const { openedFromGrid } = state;
      // history.back() is asynchronous, and a second Escape before it ends must not go back twice.
      state.openedFromGrid = false;
      if (openedFromGrid) history.back();
      else replace({ view: undefined });
    },
    openDirectory(path) {
      const visit = createRandomId();
      const targetDepth = splitPath(path).length;
      const segments = splitPath(urlState.path);
      // When navigating up, the directory just left is selected.
      const isAncestor = joinPath(segments.slice(0, targetDepth)) === path;
      savedPositions.set(visit, { selected: isAncestor ? segments[targetDepth] : undefined });
      navigateTo(path === urlState.path ? "replaceState" : "pushState", getDirectoryState(path), { visit });
    },
  };
}

/** Returns a link's click handler that ignores modified clicks, so that the browser opens new tabs and windows. */
export function onPlainClick(action: () => void): (event: MouseEvent) => void {
  return (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    action();
  };
}

function readLocation(): { urlState: UrlState; state: HistoryState; fromHistory: boolean } {
  if (!history.state?.visit) history.replaceState({ visit: createRandomId() }, "");
  const query = new URLSearchParams(location.search);
  const sort = query.get("sort") ?? "";
  const urlState = {
    path: joinPath(splitPath(query.get("path") ?? "")),
    view: query.get("view") || undefined,
    page: Number(/^\d{1,5}$/.exec(query.get("page") ?? "")) || undefined,
    filter: query.get("filter") ?? "",
    includesSubdirectories: query.has("below"),
    sort: Object.hasOwn(sortLabels, sort) ? (sort as SortKey) : "name",
    reversed: query.has("reversed"),
  };
  return { urlState, state: { ...history.state }, fromHistory: true };
}

function buildUrl(urlState: UrlState): string {
  const { path, view, page = 1, filter, includesSubdirectories, sort, reversed } = urlState;
  const query = new URLSearchParams();
  if (path !== ".") query.set("path", path);
  if (filter) query.set("filter", filter);
  if (filter && includesSubdirectories) query.set("below", "1");
  if (sort !== "name") query.set("sort", sort);
  if (reversed) query.set("reversed", "1");
  if (view) query.set("view", view);
  if (view && page > 1) query.set("page", `${page}`);
  return query.size > 0 ? `?${String(query).replaceAll("%2F", "/")}` : location.pathname;
}

export interface ScrollPosition {
  /** The index of the first entry in view, plus the fraction of its row that is scrolled out. */
  top?: number;
  /** That entry's name, which restores the position if files have been added or removed. */
  first?: string;
  selected?: string;
}

const MAX_SAVED_POSITIONS = 100;
/** By `visit`. */
export const savedPositions = new Map(readStored<[string, ScrollPosition][]>("sessionStorage", "positions"));

addEventListener("pagehide", () =>
  writeStored("sessionStorage", "positions", [...savedPositions].slice(-MAX_SAVED_POSITIONS)),
);
