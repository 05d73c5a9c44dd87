import type { Attribution } from "../../image/attribution.ts";
import type { Ladder } from "./ladder.ts";
import type { Manifest } from "./manifest.ts";

/** The fields of an original's metadata that `ladder.keep` selects. */
export type RetainedMetadata = Attribution & Pick<Manifest, "takenAt" | "caption">;

export function listRetainedFields(keep: Ladder["keep"]): (keyof RetainedMetadata)[] {
  return keep.map((name) => (name === "date" ? "takenAt" : name));
}

/** Returns the fields that are embedded in the renditions, if any. A rendition's recipe depends on their order. */
export function getAttribution({ copyright, author }: RetainedMetadata): Attribution | undefined {
  return copyright || author ? { copyright, author } : undefined;
}
