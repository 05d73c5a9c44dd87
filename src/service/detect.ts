import { createFileChangedError, ProofsheetError } from "../common/errors.ts";
import type { Entry, Source } from "../common/source.ts";
import type { FormatSettings } from "../config/settings.ts";
import { detectFormat, getJobResources, sniffMimeType } from "../formats/detect.ts";
import type { Format } from "../formats/format.ts";
import { isNamedAsMedia } from "../formats/table.ts";
import { type Detection, isAppendable } from "../operations/operation.ts";
import { isSameOrAppended } from "../storage/change-token.ts";
import type { FileTree } from "../storage/file-tree.ts";
import type { PolicySnapshot } from "../storage/policy/policy.ts";

export interface DetectionContext {
  storage: FileTree;
  formats: Format[];
  settings: FormatSettings;
}

/** Opens `entry` and detects its format. Throws if it exceeds its format's size limit. */
export async function detectFile(
  entry: Entry,
  policy: PolicySnapshot,
  { storage, formats, settings }: DetectionContext,
): Promise<Detection> {
  const source = await storage.openFile(entry.path, policy);
  let format: Format | undefined;
  try {
    if (!isSameOrAppended(entry, source)) throw createFileChangedError();
    try {
      format = await detectFormat(source, formats, settings);
    } catch (error) {
      if (!(error instanceof ProofsheetError) || error.code !== "unsupported") throw error;
      await assertHeaderNotZeroed(source);
      return { error, mime: await sniffMimeType(source) };
    } finally {
      // A file that is still being written appears corrupt, or to have another format.
      if (!format || !isAppendable(format)) await assertSourceUnchanged(source, entry);
    }
    return { entry, format, resources: getJobResources(format, entry.size, settings) };
  } finally {
    source.close();
  }
}

async function assertSourceUnchanged(source: Source, entry: Entry): Promise<void> {
  if (source.changeToken !== entry.changeToken || !(await source.isUnchanged()))
    throw createFileChangedError();
}

/** Throws `corrupt` for a photo or video that starts with zeros, as after a failed copy. */
async function assertHeaderNotZeroed(source: Source): Promise<void> {
  if (isNamedAsMedia(source.path) && (await source.read(0, 4)).equals(Buffer.alloc(4)))
    throw new ProofsheetError("corrupt", "The file is corrupt: its header is all zeros.");
}
