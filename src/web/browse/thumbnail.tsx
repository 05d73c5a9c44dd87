import { h } from "preact";
import type { Picture, PictureRequest, ThumbnailError } from "../client/index.ts";
import { type Entry, loader } from "./data/api.ts";
import { guessKind } from "./data/entries.ts";
import type { Theme } from "./data/preferences.ts";

interface Props extends Omit<PictureRequest, "version"> {
  entry: Entry;
  theme: Theme;
  alt?: string;
  onOutcome?(outcome: Picture | ThumbnailError): void;
}

/** Renders a `<proofsheet-thumbnail>` for a listing's `entry`. */
export function Thumbnail({ entry, onOutcome, ...attributes }: Props) {
  const handleEvent = onOutcome && (({ detail }: CustomEvent) => onOutcome(detail));
  return h("proofsheet-thumbnail", {
    ...attributes,
    loader,
    version: entry.version,
    kind: entry.type,
    "data-kind": guessKind(entry),
    "onthumbnail-load": handleEvent,
    "onthumbnail-error": handleEvent,
  });
}

/** The DPR step at which the grid requests file thumbnails. */
export const cardSettings = { dpr: 1 };

/** The thumbnail of an entry's card, which is already cached and is displayed while the preview loads. */
export function PlaceholderThumbnail(props: Props) {
  return <Thumbnail {...props} dpr={cardSettings.dpr} alt="" />;
}
