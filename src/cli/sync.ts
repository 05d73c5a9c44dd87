import { type LadderOptions, splitLadderOptions } from "../sync/manifest/ladder-options.ts";
import { type FileResult, RemovalRefused, type SyncSummary } from "../sync/report.ts";
import { type SyncOptions, sync } from "../sync/sync.ts";
import { loadOptions, type SettingFlags } from "./flags.ts";
import { ProgressBar } from "./progress.ts";
import { formatFileLine, formatSummaryLines } from "./sync-output.ts";
import { createInterruptSignal, printError, printJson, printLine } from "./terminal.ts";

type SyncFlags = SettingFlags &
  LadderOptions &
  Pick<SyncOptions, "watch" | "dryRun" | "verify" | "force"> & { json?: boolean };

export async function runSyncCommand(originals: string, derived: string, flags: SyncFlags): Promise<number> {
  const [ladder, { watch, dryRun, verify, force, json, ...settingFlags }] = splitLadderOptions(flags);
  const signal = createInterruptSignal();
  const bar = new ProgressBar(process.stderr);
  const listsFiles = !json && (dryRun || watch || !process.stdout.isTTY);
  let runCount = 0;

  function onFile(result: FileResult): void {
    const shouldPrint = listsFiles ? dryRun || result.outcome !== "unchanged" : result.outcome === "failed";
    if (shouldPrint && !json) bar.printAbove(() => printLine(formatFileLine(result, dryRun)));
  }

  function onPass(summary: SyncSummary): void {
    bar.clear();
    // One line per sync run, so that a consumer of `--watch` output can parse it incrementally.
    if (json && watch) process.stdout.write(`${JSON.stringify(summary)}\n`);
    else if (json) printJson(summary);
    else if (runCount === 0) for (const line of formatSummaryLines(summary)) printLine(line);
    if (runCount++ === 0 && watch && !json) printLine(`Watching ${originals}. Ctrl-C stops.`);
  }

  try {
    const summary = await sync(originals, derived, {
      ...loadOptions(settingFlags),
      ...ladder,
      ...{ watch, dryRun, verify, force, signal, onFile, onPass },
      onProgress: process.stderr.isTTY ? (progress) => bar.show(progress) : undefined,
      onNotice: (message) => bar.printAbove(() => printError(message)),
    });
    onPass(summary);
    return summary.failed > 0 ? 1 : 0;
  } catch (error) {
    bar.clear();
    if (signal.aborted && watch) return 0;
    if (error instanceof RemovalRefused && json) {
      printJson({ ...error.summary, error });
      return 1;
    }
    if (error instanceof RemovalRefused) onPass(error.summary);
    throw error;
  }
}
