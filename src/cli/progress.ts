import { formatDuration } from "../common/units.ts";
import type { SyncProgress } from "../sync/progress.ts";

/** `phase` is a lowercase verb. Without `fraction`, only the file count is displayed. */
export type Progress = Omit<SyncProgress, "phase"> & { phase: string };

const REDRAW_INTERVAL_MS = 100;
const BAR_WIDTH = 24;
const CLEAR_LINE = "\r\x1b[K";

/** A single terminal line that is redrawn in place. Prints nothing until `show` is called. */
export class ProgressBar {
  #line = "";
  #drawnAt = -Infinity;

  constructor(private readonly stream: NodeJS.WriteStream) {}

  show(progress: Progress): void {
    const isEnd = progress.done === progress.total;
    if (!isEnd && performance.now() - this.#drawnAt < REDRAW_INTERVAL_MS) return;
    this.#drawnAt = performance.now();
    this.clear();
    // A line that wraps cannot be rewritten.
    this.#drawLine(isEnd ? "" : formatProgress(progress).slice(0, (this.stream.columns || 80) - 1));
  }

  /** Lets `print` write complete lines, and redraws the bar below them. */
  printAbove(print: () => void): void {
    const line = this.#line;
    this.clear();
    print();
    this.#drawLine(line);
  }

  clear(): void {
    if (this.#line) this.stream.write(CLEAR_LINE);
    this.#line = "";
  }

  #drawLine(line: string): void {
    this.#line = line;
    if (line) this.stream.write(line);
  }
}

function formatProgress({ phase, done, total, fraction, secondsLeft }: Progress): string {
  const title = phase.charAt(0).toUpperCase() + phase.slice(1);
  if (fraction === undefined) return `${title} ${done} files`;
  const bar = "█".repeat(Math.floor(fraction * BAR_WIDTH)).padEnd(BAR_WIDTH, "░");
  const remainingText = secondsLeft === undefined ? "" : `  ${formatDuration(Math.ceil(secondsLeft))} left`;
  return `${title} ${bar} ${Math.floor(fraction * 100)}%  ${done}/${total}${remainingText}`;
}
