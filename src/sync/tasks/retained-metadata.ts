// This module is the only path by which an original's metadata reaches the derived tree.
import { sanitizeMetadata } from "../../common/metadata.ts";
import type { FileTask } from "../../operations/file-task.ts";
import type { Ladder } from "../manifest/ladder.ts";
import { listRetainedFields, type RetainedMetadata } from "../manifest/retained-fields.ts";

export async function readRetainedMetadata(
  { format, source, context }: FileTask,
  keep: Ladder["keep"],
): Promise<RetainedMetadata> {
  if (keep.length === 0) return {};
  const reader = await (format.loadMetadataReader ?? format.load)();
  const metadata = sanitizeMetadata((await reader.readMetadata?.(source, context)) ?? {});
  return Object.fromEntries(listRetainedFields(keep).map((field) => [field, metadata[field]]));
}
