import { type Entry, splitName } from "./api.ts";

/** The kind of each extension in the format table. Injected at build time. */
declare const KINDS: [extension: string, kind: string][];

const kinds = new Map(KINDS);

/** Guesses the kind from the name, for use until the server reports the format. */
export function guessKind({ name, type }: Entry): string {
  return type === "folder" ? "folder" : (kinds.get(getExtension(name)) ?? "other");
}

/** Whether LibreOffice renders this format. */
export function isOffice(format: string | undefined): boolean {
  return ["office", "drawing", "legacy"].includes(format ?? "");
}

export function getExtension(name: string): string {
  const dotIndex = name.lastIndexOf(".");
  return dotIndex > name.lastIndexOf("/") + 1 ? name.slice(dotIndex + 1).toLowerCase() : "";
}

const UNITS = ["kB", "MB", "GB", "TB"];
const numberFormat = new Intl.NumberFormat(undefined, { maximumFractionDigits: 1 });
const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

/** The line under a name, such as "2.4 MB · 3 May 2026". A search result shows its parent path instead. */
export function formatCaption(entry: Entry): string {
  const { parent } = splitName(entry.name);
  return parent ? `in ${parent}` : formatDetails(entry);
}

export function formatDetails(entry: Entry): string {
  return [entry.type === "folder" ? "Folder" : formatFileSize(entry.size), formatDate(entry)]
    .filter(Boolean)
    .join(" · ");
}

export function formatDate({ mtimeMs, takenMs }: Entry): string {
  const time = takenMs ?? mtimeMs;
  // A remote directory has no date, and a corrupt timestamp can be outside the range of a Date.
  return time !== 0 && Math.abs(time) <= 8.64e15 ? dateFormat.format(time) : "";
}

/** Such as "0:07" or "1:02:03". */
export function formatClockDuration(seconds: number): string {
  const totalSeconds = Math.round(seconds);
  const [hours, minutes] = [Math.floor(totalSeconds / 3600), Math.floor(totalSeconds / 60) % 60];
  const pad = (part: number) => String(part).padStart(2, "0");
  return `${hours > 0 ? `${hours}:${pad(minutes)}` : minutes}:${pad(totalSeconds % 60)}`;
}

export function formatCount(count: number, noun?: string): string {
  return noun ? `${numberFormat.format(count)} ${noun}${count === 1 ? "" : "s"}` : numberFormat.format(count);
}

export function formatFileSize(bytes: number): string {
  if (bytes < 1000) return formatCount(bytes, "byte");
  let value = bytes / 1000;
  let unitIndex = 0;
  for (; value >= 999.5 && unitIndex < UNITS.length - 1; unitIndex++) value /= 1000;
  return `${numberFormat.format(value < 10 ? value : Math.round(value))} ${UNITS[unitIndex]}`;
}
