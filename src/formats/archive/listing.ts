import { formatBytes } from "../../common/units.ts";
import type { Decoder } from "../../image/decoder.ts";
import type { Table } from "../../text/content.ts";
import type { Span } from "../../text/span.ts";
import { createCanvasDecoder } from "../../typesetting/canvas.ts";
import { countVisibleTableRows, renderTable } from "../../typesetting/table.ts";
import type { Archive } from "./archive.ts";
import { compareNatural, isContentFile } from "./names.ts";
import { openArchive } from "./open.ts";

export const decodeImage: Decoder["decodeImage"] = async (source, spec, context) =>
  createListingDecoder(await openArchive(source, "start", context))(source, spec, context);

export const readContent: Decoder["readContent"] = async (source, context) => {
  const archive = await openArchive(source, "full", context);
  const table = buildListingTable(archive);
  const cutAt = archive.isComplete ? undefined : formatCount(archive.members.length, "entry", "entries");
  return { layout: "table", blocks: table ? [{ kind: "table", table, nesting: [] }] : [], cutAt };
};

/** Returns a decoder that renders the member names and sizes of the already open `archive`. */
export function createListingDecoder(archive: Archive): Decoder["decodeImage"] {
  return createCanvasDecoder(async (canvas) => {
    const table = buildListingTable(archive);
    if (!table) return;
    const rows = table.rows.slice(0, countVisibleTableRows(canvas) + 1);
    const maxLength = Math.max(12, canvas.columns - 8);
    for (const [name] of rows.slice(1))
      if (name) name.text = truncateStart(name.text.replace(/\s/g, " "), maxLength);
    canvas.y = 0;
    await renderTable(canvas, { ...table, rows });
  }, "Empty archive");
}

/** Builds a table of the files, with a summary in the header row. */
function buildListingTable({ members, isComplete, declaredCount }: Archive): Table | undefined {
  const files = members
    .filter(({ name }) => isContentFile(name))
    .sort((a, b) => compareNatural(a.name, b.name));
  if (files.length === 0 && isComplete) return undefined;

  const totalBytes = files.reduce((sum, { size }) => sum + size, 0);
  const fileLabel = formatCount(files.length, "file", "files");
  const partialLabel = declaredCount
    ? formatCount(declaredCount, "entry", "entries")
    : `At least ${fileLabel}`;
  const summary = isComplete ? fileLabel : partialLabel;
  const encryptionSuffix = files.some(({ encrypted }) => encrypted) ? ", encrypted" : "";
  const rows = files.map((file): Span[] => [
    { text: file.name },
    { text: formatSize(file.size), colour: "muted" },
  ]);
  const header = [{ text: summary + encryptionSuffix }, { text: isComplete ? formatSize(totalBytes) : "" }];
  return { rows: [header, ...rows], hasHeader: true, alignsRight: [false, true] };
}

function formatCount(count: number, singular: string, plural: string): string {
  return `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
}

function formatSize(bytes: number): string {
  return Number.isNaN(bytes) ? "" : formatBytes(bytes);
}

/** Truncates the start of `path`: the end distinguishes files, and the start is often a common prefix. */
function truncateStart(path: string, maxLength: number): string {
  const characters = [...path];
  return characters.length > maxLength ? `…${characters.slice(1 - maxLength).join("")}` : path;
}
