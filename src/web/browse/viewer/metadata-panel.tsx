import type { Facts } from "../../../common/metadata.ts";
import { formatDuration } from "../../../common/units.ts";
import { ThumbnailError } from "../../client/index.ts";
import type { Entry } from "../data/api.ts";
import { formatCount, formatFileSize, isOffice } from "../data/entries.ts";

const MM_PER_POINT = 25.4 / 72;

export function MetadataPanel({ entry, result }: { entry: Entry; result?: Facts | ThumbnailError }) {
  const metadata = result instanceof ThumbnailError ? undefined : result;
  const rows = {
    Name: entry.name,
    Title: metadata?.title,
    Caption: metadata?.caption,
    Type: metadata?.mime,
    Size: formatFileSize(entry.size),
    Dimensions: metadata && formatDimensions(metadata),
    Pages: metadata?.pages && formatCount(metadata.pages),
    Length: metadata?.duration && formatDuration(metadata.duration),
    Taken: metadata?.takenAt && formatTakenAt(metadata.takenAt),
    Modified:
      entry.mtimeMs &&
      new Date(entry.mtimeMs).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
    Camera: metadata?.camera,
    Author: metadata?.author,
    Copyright: metadata?.copyright,
    Video: metadata?.videoCodec,
    Sound: metadata?.audioCodec,
  };
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must reach a scroll container
    <aside class="metadata" aria-label="Details" aria-busy={!result} tabIndex={0}>
      <h3>Details</h3>
      <dl>
        {Object.entries(rows)
          .filter(([, value]) => value)
          .map(([name, value]) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd dir="auto">{value}</dd>
            </div>
          ))}
      </dl>
      {result instanceof ThumbnailError && <p>{result.message}</p>}
    </aside>
  );
}

function formatDimensions({ format, width, height }: Facts): string | undefined {
  if (!width || !height) return undefined;
  const [scale, unit] = format === "pdf" || isOffice(format) ? [MM_PER_POINT, "mm"] : [1, "px"];
  return `${Math.round(width * scale)} × ${Math.round(height * scale)} ${unit}`;
}

/** Formats the camera's local time, regardless of the browser's time zone. */
function formatTakenAt(iso: string): string {
  const hasTime = iso.includes("T");
  const date = new Date(hasTime ? `${iso.replace(/Z$|[-+]\d\d:\d\d$/, "")}Z` : iso);
  const timeStyle = hasTime ? "short" : undefined;
  return date.toLocaleString([], { dateStyle: "medium", timeStyle, timeZone: "UTC" });
}
