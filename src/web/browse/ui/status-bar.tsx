import { useMemo } from "preact/hooks";
import type { Listing } from "../data/directory-model.ts";
import { formatCount } from "../data/entries.ts";
import { cardSizes } from "../data/preferences.ts";
import type { Search } from "../data/use-search.ts";
import { Icon } from "./icon.tsx";

interface Props {
  listing: Listing;
  visibleCount: number;
  search?: Search;
  /** The progress of reading capture dates, while it is incomplete. */
  dateProgress?: { done: number; total: number };
  cardSize: number;
  onCardSize(size: number): void;
}

export function StatusBar({ listing, visibleCount, search, dateProgress, cardSize, onCardSize }: Props) {
  const summary = useMemo(
    () => (search ? summarizeSearch(search, visibleCount) : summarizeListing(listing, visibleCount)),
    [listing, visibleCount, search],
  );
  const isBusy = (!listing.complete && !listing.error) || Boolean(dateProgress || (search && !search.end));
  return (
    <footer class="status-bar">
      <p role="status" aria-busy={isBusy}>
        {dateProgress
          ? `Reading dates, ${formatCount(dateProgress.done)} of ${formatCount(dateProgress.total)}…`
          : summary}
        {listing.connection === "no-events" && " · not updating live"}
      </p>
      <label class="card-size">
        <Icon name="small" />
        <input
          type="range"
          aria-label="Card size"
          min={cardSizes.min}
          max={cardSizes.max}
          step={cardSizes.step}
          value={cardSize}
          onInput={({ currentTarget }) => onCardSize(currentTarget.valueAsNumber)}
          onPointerUp={({ currentTarget }) => currentTarget.blur()}
        />
        <Icon name="large" />
      </label>
    </footer>
  );
}

function summarizeSearch({ end }: Search, visibleCount: number): string {
  const matchLabel = `${formatCount(visibleCount)} found`;
  if (!end) return `${matchLabel} so far…`;
  if (end === "complete") return matchLabel;
  if (end === "limit") return `${matchLabel} · there are more, so add a word`;
  return `${matchLabel} · ${end === "effort" ? "not every subfolder was searched" : "the subfolders could not be searched"}`;
}

function summarizeListing({ entries, complete }: Listing, visibleCount: number): string {
  const total = formatCount(entries.length, "item");
  if (!complete) return entries.length > 0 ? `${total} so far…` : "";
  if (visibleCount < entries.length) return `${formatCount(visibleCount)} of ${total}`;
  const directoryCount = entries.filter(({ type }) => type === "folder").length;
  const fileCount = entries.length - directoryCount;
  if (directoryCount === 0) return fileCount > 0 ? formatCount(fileCount, "file") : total;
  return formatCount(directoryCount, "folder") + (fileCount > 0 ? `, ${formatCount(fileCount, "file")}` : "");
}
