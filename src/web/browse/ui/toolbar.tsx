import { useLayoutEffect, useRef } from "preact/hooks";
import { joinPath, splitPath } from "../data/api.ts";
import { type Navigation, onPlainClick } from "../data/navigation.ts";
import { type SortKey, sortLabels } from "../data/sorting.ts";
import { useKeys } from "../use-keys.ts";
import { Icon, IconButton } from "./icon.tsx";

export function Breadcrumbs({ navigation, rootName }: { navigation: Navigation; rootName: string }) {
  const segments = splitPath(navigation.urlState.path);
  const list = useRef<HTMLOListElement>(null);
  // A path that overflows the bar is scrolled to its end, to show the current directory.
  useLayoutEffect(
    () => list.current?.scrollTo({ left: list.current.scrollWidth }),
    [navigation.visit, rootName],
  );
  return (
    <nav class="breadcrumbs" aria-label="Breadcrumbs">
      <img src={new URL("icon.svg", import.meta.url).href} alt="" width="26" height="26" />
      <ol ref={list}>
        {[rootName, ...segments].map((name, depth) => {
          const path = joinPath(segments.slice(0, depth));
          return (
            <li key={path}>
              {depth > 0 && <Icon name="next" />}
              <a
                href={navigation.getDirectoryLink(path)}
                dir="auto"
                title={name}
                aria-current={depth === segments.length ? "page" : undefined}
                onClick={onPlainClick(() => navigation.openDirectory(path))}
              >
                {name}
              </a>
            </li>
          );
        })}
      </ol>
    </nav>
  );
}

const directionLabels: Record<SortKey, [initial: string, reversed: string]> = {
  name: ["A to Z", "Z to A"],
  kind: ["A to Z", "Z to A"],
  date: ["Newest first", "Oldest first"],
  taken: ["Newest first", "Oldest first"],
  size: ["Largest first", "Smallest first"],
};

export function Filter({ navigation: { urlState, replace } }: { navigation: Navigation }) {
  const input = useRef<HTMLInputElement>(null);
  useKeys(({ key, target }) => {
    const isTyping = target === input.current;
    if (urlState.view) return false;
    if (key === "/" && !isTyping) input.current?.select();
    else if (key === "Escape" && urlState.filter) replace({ filter: "" });
    else if (isTyping && ["Enter", "ArrowDown", "Escape"].includes(key)) {
      document.querySelector<HTMLElement>('.card[tabindex="0"]')?.focus();
    } else return false;
    return true;
  });
  const clearFilter = () => {
    replace({ filter: "" });
    input.current?.focus();
  };
  return (
    <label class="field filter">
      <Icon name="search" />
      <input
        ref={input}
        type="search"
        placeholder="Search"
        aria-label="Filter by name"
        aria-keyshortcuts="/"
        autocomplete="off"
        autocapitalize="off"
        spellcheck={false}
        value={urlState.filter}
        onInput={({ currentTarget }) => replace({ filter: currentTarget.value })}
      />
      {urlState.filter ? (
        <IconButton icon="close" label="Clear the filter" onClick={clearFilter} />
      ) : (
        <kbd>/</kbd>
      )}
    </label>
  );
}

/** Selects whether the filter searches subdirectories. */
export function SearchScope({ navigation: { urlState, replace } }: { navigation: Navigation }) {
  return (
    <div class="scope">
      Search in:
      {[false, true].map((isRecursive) => (
        <button
          key={isRecursive}
          type="button"
          aria-pressed={isRecursive === urlState.includesSubdirectories}
          onClick={() => replace({ includesSubdirectories: isRecursive })}
        >
          {isRecursive ? "Subfolders too" : "This folder"}
        </button>
      ))}
    </div>
  );
}

export function Sort({ navigation: { urlState, replace } }: { navigation: Navigation }) {
  const { sort, reversed } = urlState;
  const isUsingKeyboard = useRef(false);
  const isAscending = (sort === "name" || sort === "kind") !== reversed;
  return (
    <div class="field sort">
      <select
        aria-label="Sort by"
        value={sort}
        onPointerDown={() => (isUsingKeyboard.current = false)}
        onKeyDown={() => (isUsingKeyboard.current = true)}
        onChange={({ currentTarget }) => {
          replace({ sort: currentTarget.value as SortKey, reversed: false });
          // After a mouse selection, key presses should go to the grid.
          if (!isUsingKeyboard.current) currentTarget.blur();
        }}
      >
        {Object.entries(sortLabels).map(([key, label]) => (
          <option key={key} value={key}>
            {label}
          </option>
        ))}
      </select>
      <Icon name="expand" />
      <IconButton
        icon={isAscending ? "up" : "down"}
        label={`${directionLabels[sort][reversed ? 1 : 0]}. Reverse the order`}
        onClick={() => replace({ reversed: !reversed })}
      />
    </div>
  );
}
