import type { Facts } from "../../../common/metadata.ts";
import type { Picture, ThumbnailError } from "../../client/index.ts";
import type { Entry } from "../data/api.ts";
import { guessKind } from "../data/entries.ts";
import type { Theme } from "../data/preferences.ts";

/** The file in the viewer, as the props of its `Thumbnail` components. */
export interface ViewedFile {
  entry: Entry;
  path: string;
  theme: Theme;
}

export type ThumbnailOutcome = Picture | ThumbnailError;

type ViewType = "photo" | "pages" | "reader" | "video" | "audio";

const viewsByFormat: Record<string, ViewType> = {
  video: "video",
  audio: "audio",
  pdf: "pages",
  office: "pages",
  legacy: "pages",
  comic: "pages",
  text: "reader",
  code: "reader",
  json: "reader",
  markdown: "reader",
  notebook: "reader",
  table: "reader",
  zip: "reader",
};
/** Tables and archives are omitted, since they may be text or have pages. */
const viewsByKind: Record<string, ViewType> = {
  image: "photo",
  font: "photo",
  video: "video",
  audio: "audio",
  pdf: "pages",
  document: "pages",
  slides: "pages",
  text: "reader",
};

/** Selects the view for a file. Until the server reports `format`, it is guessed from the name. */
export function selectView(entry: Entry, format?: string, metadata?: Facts): ViewType | undefined {
  if (!format) return viewsByKind[guessKind(entry)];
  // Only the metadata distinguishes a comic from other archives.
  if (format === "archive") return metadata && (metadata.pages ? "pages" : "reader");
  return viewsByFormat[format] ?? ((metadata?.pages ?? 1) > 1 ? "pages" : "photo");
}

/** Returns the label of the switch to a format's alternate view, if it has one. */
export function getAlternateViewLabel(format = "", metadata?: Facts): "Source" | "Listing" | undefined {
  if (format === "comic" || (format === "archive" && metadata?.pages)) return "Listing";
  return ["markdown", "notebook", "table", "json", "html", "svg"].includes(format) ? "Source" : undefined;
}
