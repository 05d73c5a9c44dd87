import { KiB } from "../../common/units.ts";
import type { Decoder } from "../../image/decoder.ts";
import { type Block, renderBlocks } from "../../typesetting/blocks.ts";
import { createCanvasDecoder } from "../../typesetting/canvas.ts";

/** Returns a decoder that renders `title` and `author`, as a fallback for a missing cover. */
export function createTitlePageDecoder(title?: string, author?: string): Decoder["decodeImage"] {
  async function* generateBlocks(): AsyncGenerator<Block> {
    for (const [index, text] of [title, author].entries()) {
      const level = index === 0 ? 1 : 3;
      if (text) yield { kind: "paragraph", spans: [{ text: text.slice(0, KiB) }], level, nesting: [] };
    }
  }
  return createCanvasDecoder((canvas) => renderBlocks(canvas, generateBlocks()), "Untitled book");
}
