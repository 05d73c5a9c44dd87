import { useMemo, useState } from "preact/hooks";
import type { SearchStep } from "../../../storage/search.ts";
import { ThumbnailError } from "../../client/index.ts";
import { useAbortableEffect, waitAndCheckActive } from "../effects.ts";
import { buildApiUrl, type Entry } from "./api.ts";
import type { DirectoryModel } from "./directory-model.ts";
import { sortSearchResults } from "./sorting.ts";

export interface Search {
  /** The matches in subdirectories. The directory's direct matches come from its live listing. */
  entries: Entry[];
  end?: SearchStep["end"] | ThumbnailError;
}

const DEBOUNCE_MS = 200;

/** Searches below `directory`, unless `query` is empty. A new `generation` repeats the search. */
export function useSearch(directory: DirectoryModel, query: string, generation: number): Search | undefined {
  const initialSearch = useMemo((): Search => ({ entries: [] }), [directory, query, generation]);
  const [latest, setLatest] = useState({ initialSearch, search: initialSearch });
  useAbortableEffect([initialSearch], async (signal) => {
    if (!query || document.hidden || !(await waitAndCheckActive(DEBOUNCE_MS, signal))) return;
    let entries: Entry[] = [];
    for await (const step of streamSearchSteps(directory.path, query, signal)) {
      if (signal.aborted) return;
      entries = sortSearchResults(entries.concat(step.entries.filter(({ name }) => name.includes("/"))));
      setLatest({ initialSearch, search: { entries, end: step.end } });
    }
  });
  if (!query) return undefined;
  return latest.initialSearch === initialSearch ? latest.search : initialSearch;
}

/** Yields the steps in each response chunk, merged into one. An error is yielded as the last step's `end`. */
async function* streamSearchSteps(path: string, q: string, signal: AbortSignal): AsyncGenerator<Search> {
  try {
    const response = await fetch(buildApiUrl("search", { path, q }), { signal });
    if (!response.ok || !response.body)
      return yield { entries: [], end: await ThumbnailError.fromResponse(response) };
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let partialLine = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = (partialLine + chunk.value).split("\n");
      partialLine = lines.pop() as string;
      const steps = lines.map((line): SearchStep => JSON.parse(line));
      const end = steps.at(-1)?.end;
      yield { entries: steps.flatMap(({ entries }) => entries), end };
      if (end) return;
    }
  } catch {
    // A broken connection is reported like a truncated response.
  }
  yield { entries: [], end: new ThumbnailError("unreachable", "The search was interrupted.") };
}
