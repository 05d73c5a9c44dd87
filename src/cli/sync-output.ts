import { formatBytes, formatDuration } from "../common/units.ts";
import type { FileResult, Outcome, SyncSummary } from "../sync/report.ts";

const dryRunVerbs: Record<Outcome, string> = {
  built: "build",
  reused: "reuse",
  unchanged: "keep",
  removed: "remove",
  skipped: "skip",
  failed: "fail",
};
const outcomes = Object.keys(dryRunVerbs) as Outcome[];
const MAX_PRINTED_REASONS = 8;

export function formatFileLine(result: FileResult, dryRun = false): string {
  const { path, outcome, reason, from, install, note } = result;
  const verb = dryRun ? `would ${dryRunVerbs[outcome]}`.padEnd(12) : outcome.padEnd(7);
  return `${verb} ${path}: ${reason}${from ? ` from ${from}` : ""}${install ? ` Install it with: ${install}` : ""}${note ? `. ${note}` : ""}`;
}

/** Formats the totals, then the most frequent reasons for each outcome. */
export function formatSummaryLines(summary: SyncSummary): string[] {
  const totals = outcomes
    .filter((outcome) => summary[outcome] > 0 || !["reused", "removed"].includes(outcome))
    .map((outcome) => `${summary[outcome]} ${outcome}`)
    .join(", ");
  const written = summary.bytes > 0 ? `; ${formatBytes(summary.bytes)} written` : "";
  const headline = summary.dryRun
    ? `Dry run, nothing was changed. It would end with: ${totals}.`
    : `${totals} in ${formatDuration(summary.seconds)}${written}.`;
  const reasonLines = outcomes.flatMap((outcome) => formatReasonLines(summary, outcome));
  return [headline, ...reasonLines, ...formatNoteLines(summary)];
}

function formatNoteLines({ files }: SyncSummary): string[] {
  const lines = files.filter(({ note }) => note).map(({ path, note }) => `   note ${path}: ${note}`);
  const omittedCount = lines.splice(MAX_PRINTED_REASONS).length;
  if (omittedCount > 0) lines.push(`${String(omittedCount).padStart(7)} more notes; use --json to list them`);
  return lines;
}

function formatReasonLines({ reasons, files }: SyncSummary, outcome: Outcome): string[] {
  const outcomeGroups = reasons.filter((group) => group.outcome === outcome);
  const lines = outcomeGroups.slice(0, MAX_PRINTED_REASONS).map(({ reason, count }) => {
    const example = outcome === "failed" && files.find((file) => file.reason === reason);
    const exampleText = example ? ` (${example.path}${count > 1 ? " and others" : ""})` : "";
    return `${String(count).padStart(7)} ${outcome}: ${reason}${exampleText}`;
  });
  const omittedCount = outcomeGroups.slice(MAX_PRINTED_REASONS).reduce((sum, { count }) => sum + count, 0);
  if (omittedCount > 0) lines.push(`${String(omittedCount).padStart(7)} ${outcome} for other reasons`);
  return lines;
}
