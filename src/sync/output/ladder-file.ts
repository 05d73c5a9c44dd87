import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { getErrorMessage, ProofsheetError } from "../../common/errors.ts";
import { renameWithRetry } from "../../platform/file-system.ts";
import { defaultLadder, type Ladder } from "../manifest/ladder.ts";
import { applyLadderOptions, splitLadderOptions } from "../manifest/ladder-options.ts";
import type { DerivedTree } from "./derived-tree.ts";
import { createStagingDirectory, discardStagingDirectory, flushDirectory } from "./partials.ts";
import { LADDER_STATE_FILE, readStateFile } from "./state-files.ts";

/** Reads a tree's stored ladder. A tree that has only had the default has no ladder state file. */
export function readLadder(root: string): Ladder | undefined {
  const lines = readStateFile(root, LADDER_STATE_FILE);
  if (lines.length === 0) return undefined;
  try {
    const [options, otherOptions] = splitLadderOptions(JSON.parse(lines.join("")));
    const [unknownOption] = Object.keys(otherOptions);
    if (unknownOption !== undefined)
      throw new Error(`This version of proofsheet has no option "${unknownOption}".`);
    return applyLadderOptions(defaultLadder, options);
  } catch (cause) {
    const message = `The tree's ladder cannot be read from ${LADDER_STATE_FILE} (${getErrorMessage(cause)}). Repair that file, or delete it and pass the ladder's flags again.`;
    throw new ProofsheetError("refused", message, { cause });
  }
}

/** Replaces the ladder state file atomically, so that the tree always has either the old ladder or the new one. */
export async function writeLadder(tree: DerivedTree, ladder: Ladder): Promise<void> {
  const stagingDirectory = createStagingDirectory(tree, "ladder");
  const stagedPath = join(stagingDirectory, LADDER_STATE_FILE);
  try {
    await writeFile(stagedPath, `${JSON.stringify(ladder)}\n`, { flush: true });
    renameWithRetry(stagedPath, tree.resolvePath(LADDER_STATE_FILE));
    await flushDirectory(tree.root);
  } finally {
    discardStagingDirectory(stagingDirectory);
  }
}
