import { parse } from "jsonc-parser";
import { ignoreUnlessRetryable, runParser } from "../../common/decode-errors.ts";
import { MiB } from "../../common/units.ts";
import type { DecodeContext, Decoder } from "../../image/decoder.ts";
import { shrinkInto } from "../../image/raster.ts";
import type { EmbeddedImage, TextBlock } from "../../text/content.ts";
import { splitLines } from "../../text/span.ts";
import { type Block, renderBlocks } from "../../typesetting/blocks.ts";
import { type Canvas, createCanvasDecoder } from "../../typesetting/canvas.ts";
import { toRgbaBitmap } from "../../typesetting/pango.ts";
import { MAX_TEXT_READ_BYTES } from "../is-text.ts";
import { highlightLines } from "./code.ts";
import { createBlockContent, FULL_CONTENT_LIMITS, type ParseLimits, parseFullContent } from "./content.ts";
import { readContent as readJson, renderJson } from "./json.ts";
import { findLanguageByName } from "./languages.ts";
import { parseMarkdownBlocks } from "./markdown.ts";
import { readText } from "./read.ts";
import { parseAnsiSpans } from "./terminal.ts";

/** Most of a notebook's bytes are its plots. */
const MAX_NOTEBOOK_BYTES = 8 * MiB;

export const decodeImage = createCanvasDecoder(async (canvas, source, context) => {
  const blocks = parseNotebookBlocks(await readText(source, MAX_TEXT_READ_BYTES), canvas, (plot) =>
    renderPlotBlock(plot, canvas, context),
  );
  return blocks ? renderBlocks(canvas, blocks) : renderJson(canvas, source, context);
}, "Empty notebook");

export const readContent: Decoder["readContent"] = (source, context) => {
  const parseContent = (text: string) => {
    const blocks = parseNotebookBlocks(text, FULL_CONTENT_LIMITS, async (plot) => plot);
    return blocks ? createBlockContent(blocks) : readJson(source, context);
  };
  return parseFullContent(source, context, parseContent, MAX_NOTEBOOK_BYTES);
};

/**
 * Returns `undefined` if `text` is not a notebook. If `renderPlot` returns `undefined`, the output's text is used
 * instead.
 */
function parseNotebookBlocks<Plot>(
  text: string,
  limits: ParseLimits,
  renderPlot: (plot: EmbeddedImage) => Promise<Plot | undefined>,
): AsyncGenerator<TextBlock | Plot> | undefined {
  // This parser returns a partial result for truncated text, which is typical after a few plots.
  const notebook: unknown = runParser(() => parse(text));
  // The first path is that of version 4, the second of version 3.
  const cells = getValue(notebook, "cells") ?? getValue(notebook, "worksheets", "0", "cells");
  const kernelLanguage = getValue(notebook, "metadata", "kernelspec", "language") ?? "python";
  const language = findLanguageByName(String(kernelLanguage));
  return Array.isArray(cells) ? toCellBlocks(cells, language, limits, renderPlot) : undefined;
}

async function* toCellBlocks<Plot>(
  cells: unknown[],
  language: string | undefined,
  limits: ParseLimits,
  renderPlot: (plot: EmbeddedImage) => Promise<Plot | undefined>,
): AsyncGenerator<TextBlock | Plot> {
  for (const cell of cells) {
    const type = getValue(cell, "cell_type");
    const text = joinText(getValue(cell, "source") ?? getValue(cell, "input"));
    if (!text) continue;
    if (type === "markdown" || type === "heading") {
      yield* parseMarkdownBlocks(`${type === "heading" ? "# " : ""}${text}`.split("\n"), limits);
      continue;
    }
    const cellLanguage = type === "code" ? language : undefined;
    const lines = await highlightLines(text.split("\n", limits.rows), cellLanguage, limits);
    yield { kind: "code", lines, nesting: [] };
    const outputs = getValue(cell, "outputs");
    for (const output of Array.isArray(outputs) ? outputs : []) {
      const plot = findPlot(output);
      const block = (plot && (await renderPlot(plot))) ?? toTextOutputBlock(output, limits);
      if (block) yield block;
    }
  }
}

function findPlot(output: unknown): EmbeddedImage | undefined {
  for (const mime of ["image/png", "image/jpeg"]) {
    const base64 = joinText(getValue(output, "data", mime));
    if (base64) return { kind: "picture", mime, base64, nesting: [] };
  }
  return undefined;
}

async function renderPlotBlock(plot: EmbeddedImage, canvas: Canvas, context: DecodeContext) {
  const { decodeEmbedded } = await import("../embedded-image.ts");
  const width = Math.max(1, canvas.width - 2 * canvas.margin);
  const box = { width, height: Math.ceil(canvas.height * 0.6) };
  try {
    const { image } = await decodeEmbedded(Buffer.from(plot.base64, "base64"), { box }, context);
    // Plots have dark labels on a transparent background.
    shrinkInto(image, box).flatten({ background: "#fff" });
    const bitmap = await toRgbaBitmap(image.toColourspace("srgb").ensureAlpha());
    return { kind: "picture", bitmap, nesting: [] } satisfies Block;
  } catch (error) {
    // The read limit truncated the plot. The cells above it are still rendered.
    return ignoreUnlessRetryable(error);
  }
}

function toTextOutputBlock(output: unknown, limits: ParseLimits): TextBlock | undefined {
  const errorText =
    getValue(output, "ename") && `${getValue(output, "ename")}: ${getValue(output, "evalue")}`;
  const text = joinText(getValue(output, "text") ?? getValue(output, "data", "text/plain") ?? errorText);
  if (!text) return undefined;
  const maxLines = limits.isFullContent ? limits.rows : Math.ceil(limits.rows / 2);
  const spans = parseAnsiSpans(text.split("\n", maxLines).join("\n"));
  const defaultColor = errorText ? "red" : "muted";
  const lines = splitLines(spans.map((span) => ({ ...span, colour: span.colour ?? defaultColor })));
  return { kind: "code", lines, isOutput: true, nesting: [] };
}

/** Notebooks hold text as one string or as a list of lines. */
function joinText(value: unknown): string {
  const parts = [value].flat().filter((part) => typeof part === "string");
  return parts.join("").replace(/\r\n?/g, "\n").trimEnd();
}

function getValue(value: unknown, ...path: string[]): unknown {
  return path.reduce((parent, key) => (parent as Record<string, unknown> | undefined)?.[key], value);
}
