import type { ColorName } from "../../text/palette.ts";
import type { Span, TextStyle } from "../../text/span.ts";

// biome-ignore lint/suspicious/noControlCharactersInRegex: escape sequences are made of them
const ESCAPE = /\x1b(?:\[([0-?]*)[ -/]*([@-~])|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])/g;
/** A character and the backspace that overstrikes it, as in formatted manual pages. */
const OVERSTRUCK = /.[\b]/g;

/** The terminal's eight colors. Black and white are replaced, since each would be invisible in one theme. */
const COLORS: ColorName[] = ["muted", "red", "green", "yellow", "blue", "purple", "cyan", "ink"];

export function stripEscapes(text: string): string {
  return text.replace(ESCAPE, "").replace(OVERSTRUCK, "");
}

/** Converts text with ANSI escape sequences to styled spans. */
export function parseAnsiSpans(text: string): Span[] {
  const spans: Span[] = [];
  let style: TextStyle = {};
  let start = 0;
  for (const { 0: sequence, 1: parameters, 2: command, index } of text.matchAll(ESCAPE)) {
    if (index > start) spans.push({ ...style, text: stripEscapes(text.slice(start, index)) });
    if (command === "m") style = applySgrCodes(style, parameters ?? "");
    start = index + sequence.length;
  }
  return [...spans, { ...style, text: stripEscapes(text.slice(start)) }];
}

/** Applies the `parameters` of a Select Graphic Rendition (SGR) sequence. */
function applySgrCodes(previousStyle: TextStyle, parameters: string): TextStyle {
  const codes = parameters.replaceAll("::", ":").split(/[;:]/, 32).map(Number);
  let style = { ...previousStyle };
  for (let code = codes.shift(); code !== undefined; code = codes.shift()) {
    if (code === 0) style = {};
    else if (code === 1 || code === 22) style.bold = code === 1;
    else if (code === 3 || code === 23) style.italic = code === 3;
    else if (code === 39) style.colour = undefined;
    else if (code === 38) style.colour = takeExtendedColor(codes);
    else if (code === 48) takeExtendedColor(codes);
    else if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) style.colour = COLORS[code % 10];
  }
  return style;
}

/** Consumes a 256-color or RGB color from `codes`, and returns the nearest basic color. */
function takeExtendedColor(codes: number[]): ColorName | undefined {
  if (codes.shift() === 2) return findNearestColor(codes.splice(0, 3));
  const index = codes.shift() ?? 7;
  if (index < 16) return COLORS[index % 8];
  if (index >= 232) return "muted";
  return findNearestColor([36, 6, 1].map((step) => Math.floor((index - 16) / step) % 6));
}

function findNearestColor(rgb: number[]): ColorName | undefined {
  const half = Math.max(...rgb) / 2;
  return COLORS[rgb.reduce((bits, value, channel) => bits | (value > half ? 1 << channel : 0), 0)];
}
