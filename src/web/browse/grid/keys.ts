import { normalizeForSearch } from "../../../common/name-matching.ts";
import { type Entry, splitName } from "../data/api.ts";
import { clamp } from "../measure.ts";
import type { GridLayout } from "./layout.ts";

const TYPE_AHEAD_RESET_MS = 800;
let typeAheadState = { text: "", timeMs: Number.NEGATIVE_INFINITY };

/** The index to select after a key press at `fromIndex`, or undefined if the key does not navigate. */
export function getIndexAfterKey(
  event: KeyboardEvent,
  fromIndex: number,
  entries: Entry[],
  { columns, rowsInView }: GridLayout,
): number | undefined {
  const lastIndex = entries.length - 1;
  const row = Math.floor(fromIndex / columns);
  const moveByRows = (rows: number) => {
    const target = clamp(row + rows, 0, Math.floor(lastIndex / columns));
    return Math.min(lastIndex, fromIndex + (target - row) * columns);
  };
  const moves: Record<string, number> = {
    ArrowLeft: Math.max(0, fromIndex - 1),
    ArrowRight: Math.min(lastIndex, fromIndex + 1),
    ArrowUp: moveByRows(-1),
    ArrowDown: moveByRows(1),
    PageUp: moveByRows(-rowsInView),
    PageDown: moveByRows(rowsInView),
    Home: 0,
    End: lastIndex,
  };
  if (event.key in moves) typeAheadState.text = "";
  return moves[event.key] ?? (isTyping(event) ? findTypeAheadIndex(event, entries, fromIndex) : undefined);
}

/** Whether the key is type-ahead input. A space counts only directly after another character. */
export function isTyping(event: KeyboardEvent): boolean {
  return event.key === " " ? getTypeAheadText(event) !== "" : /^[^/]$/u.test(event.key);
}

function getTypeAheadText({ timeStamp }: KeyboardEvent): string {
  return timeStamp - typeAheadState.timeMs < TYPE_AHEAD_RESET_MS ? typeAheadState.text : "";
}

function findTypeAheadIndex(event: KeyboardEvent, entries: Entry[], fallbackIndex: number): number {
  const text = getTypeAheadText(event) + normalizeForSearch(event.key);
  typeAheadState = { text, timeMs: event.timeStamp };
  const index = entries.findIndex(({ name }) => normalizeForSearch(splitName(name).base).startsWith(text));
  return index < 0 ? fallbackIndex : index;
}
