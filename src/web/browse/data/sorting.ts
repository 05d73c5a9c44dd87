import { createNameMatcher } from "../../../common/name-matching.ts";
import { getSortKey } from "../../../common/natural-sort.ts";
import { type Entry, splitName } from "./api.ts";
import { getExtension } from "./entries.ts";

export const sortLabels = { name: "Name", date: "Modified", taken: "Date taken", size: "Size", kind: "Kind" };
export type SortKey = keyof typeof sortLabels;

export interface SortAndFilter {
  filter: string;
  /** Whether the filter also searches the subdirectories. */
  includesSubdirectories: boolean;
  sort: SortKey;
  /** Reverses the default direction, which is A to Z, newest first or largest first. */
  reversed: boolean;
}

export function filterEntries(entries: Entry[], filter: string): Entry[] {
  const matches = createNameMatcher(filter);
  return filter ? entries.filter(({ name }) => matches(name)) : entries;
}

/** Sorts directories first, then by `sort`. The sort is stable. */
export function sortEntries(entries: Entry[], { sort, reversed }: SortAndFilter): Entry[] {
  return ["folder", "file"].flatMap((type) => {
    const group = entries.filter((entry) => entry.type === type);
    return reversed ? sortGroup(group, sort).reverse() : sortGroup(group, sort);
  });
}

/** Replaces, adds and (for `undefined`) removes entries by name, keeping name order. */
export function applyChanges(entries: Entry[], changes: Map<string, Entry | undefined>): Entry[] {
  if (changes.size === 0) return entries;
  const result = entries.filter(({ name }) => !changes.has(name));
  for (const entry of changes.values()) if (entry) result.splice(findInsertionIndex(entry, result), 0, entry);
  return result;
}

/** Sorts search results by parent directory, and then by name. */
export function sortSearchResults(entries: Entry[]): Entry[] {
  return sortByKey(entries, ({ name }) => `${getSortKey(splitName(name).parent)}\0${getSortKey(name)}`);
}

function sortGroup(entries: Entry[], sort: SortKey): Entry[] {
  if (sort === "date") return entries.sort((a, b) => b.mtimeMs - a.mtimeMs);
  if (sort === "taken") return entries.sort((a, b) => (b.takenMs ?? b.mtimeMs) - (a.takenMs ?? a.mtimeMs));
  if (sort === "name" || entries[0]?.type === "folder") return entries;
  if (sort === "size") return entries.sort((a, b) => b.size - a.size);
  return sortByKey(entries, ({ name }) => getExtension(name));
}

function sortByKey(entries: Entry[], getKey: (entry: Entry) => string): Entry[] {
  return entries
    .map((entry) => ({ entry, key: getKey(entry) }))
    .sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key))
    .map(({ entry }) => entry);
}

/** The index at which the server would list the entry. */
function findInsertionIndex(entry: Entry, entries: Entry[]): number {
  const getKey = ({ type, name }: Entry) => (type === "folder" ? "0" : "1") + getSortKey(name);
  const key = getKey(entry);
  let [low, high] = [0, entries.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (getKey(entries[middle] as Entry) < key) low = middle + 1;
    else high = middle;
  }
  return low;
}
