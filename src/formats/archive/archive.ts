import type { Member } from "../../parsers/member.ts";

/** An archive of any kind, possibly listed only in part. */
export interface Archive {
  /** In archive order. A directory's name ends with a slash, and an undeclared size is NaN. */
  members: Member[];
  /** False if more members may follow. */
  isComplete: boolean;
  /** The member count that the archive declares, if any. */
  declaredCount?: number;
  /** Set if the format covers several MIME types. */
  mime?: string;
}

/** How much to list. "start" is enough for a thumbnail. "full" stops at `limits.archiveEntries`. */
export type ListingExtent = "start" | "full";
