import type { Font, Path } from "fontkit";
import { runParser } from "../../common/decode-errors.ts";

/** Sample text for non-Latin scripts, preferred if the font supports one. Most such fonts have Latin letters too. */
const NON_LATIN_SAMPLES = [
  ["永あア", "いろはにほへと ちりぬるを"],
  ["한글", "다람쥐 헌 쳇바퀴에 타고파"],
  ["永字", "天地玄黄 宇宙洪荒"],
  ["أبجد", "أبجد هوز حطي كلمن سعفص"],
  ["אבג", "אבגדהוזחטיכלמנסעפצקרשת"],
  ["अआक", "कखगघङ चछजझञ टठडढण"],
  ["กขค", "กขคงจฉชซญดตถทธนบปผ"],
];
const LATIN_SAMPLE = ["Aa Gg", "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz", "0123456789 &?!"];
/** Characters per line, for a font that supports none of these scripts. */
const FALLBACK_LINE_LENGTHS = [4, 14, 14, 14];
const LETTER_OR_SYMBOL = /(?![a-zA-Z◌])[\p{Lo}\p{Lu}\p{Ll}\p{So}\p{Co}]/u;

/** A line of text as SVG paths in font units, with its bounding box. */
export interface TextOutline {
  svg: string;
  left: number;
  middle: number;
  width: number;
  height: number;
}

interface Layer {
  path: Path;
  fill?: string;
}

/** Builds the lines of sample text; the first is the headline. Each contains only glyphs that `font` has. */
export function buildSpecimen(font: Font): TextOutline[] {
  const outlineText = createOutliner(font);
  // A bitmap-only font has no glyph objects.
  if (!runParser(() => font.getGlyph(0))) return [];
  const hasGlyph = (character: string) =>
    runParser(() => font.hasGlyphForCodePoint(character.codePointAt(0) ?? 0));
  const hasGlyphs = (text: string) => [...text.replaceAll(" ", "")].every(hasGlyph);
  const hasLatin = hasGlyphs(LATIN_SAMPLE.slice(0, 3).join(""));
  // A font that also has Greek and Cyrillic is general-purpose, unless it is Chinese, Japanese or Korean.
  const scripts = hasLatin && hasGlyphs("ΩЖ") ? NON_LATIN_SAMPLES.slice(0, 3) : NON_LATIN_SAMPLES;
  const scriptSample = scripts.find((lines) => hasGlyphs(lines.join("")));
  const lines = scriptSample ? [...scriptSample, ...LATIN_SAMPLE.slice(2)] : hasLatin ? LATIN_SAMPLE : [];
  const toOutlines = (texts: string[]) => texts.flatMap((text) => outlineText(text) ?? []);
  const sampleOutlines = toOutlines(lines.filter(hasGlyphs));
  if (sampleOutlines.length > 0) return sampleOutlines;
  return toOutlines(buildFallbackLines(font, (text) => outlineText(text) !== undefined));
}

/** Builds lines from the font's first visible characters, preferring letters and symbols to punctuation. */
function buildFallbackLines(font: Font, isVisible: (text: string) => boolean): string[] {
  const allCharacters = runParser(() => font.characterSet)
    .filter((code) => code <= 0x10ffff)
    .map((code) => String.fromCodePoint(code));
  const preferred = allCharacters.filter((character) => LETTER_OR_SYMBOL.test(character));
  const characters = (preferred.length >= 8 ? preferred : allCharacters).slice(0, 100).filter(isVisible);
  return FALLBACK_LINE_LENGTHS.map((length) => characters.splice(0, length).join(""));
}

/**
 * Returns a function that outlines text in `font`, or returns `undefined` if no glyph is visible. Only numbers from the
 * font reach the SVG.
 */
function createOutliner(font: Font): (text: string) => TextOutline | undefined {
  // fontkit parses the layers lazily.
  const [COLR, CPAL] = runParser(() => [font.COLR && { ...font.COLR }, font.CPAL] as const);
  const getGlyphPath = (id: number) => runParser(() => font.getGlyph(id).path);
  // fontkit's color glyphs hide their component outlines, so the COLR table is removed from its directory.
  Reflect.deleteProperty((font as unknown as { directory: { tables: object } }).directory.tables, "COLR");

  function getGlyphLayers(id: number): Layer[] {
    const base = COLR?.baseGlyphRecord?.find(({ gid }) => gid === id);
    if (!COLR?.layerRecords || !base) return [{ path: getGlyphPath(id) }];
    return COLR.layerRecords
      .slice(base.firstLayerIndex, base.firstLayerIndex + base.numLayers)
      .map((layer) => {
        const color = CPAL?.colorRecords?.[layer.paletteIndex];
        const fill = color && `rgba(${color.red},${color.green},${color.blue},${color.alpha / 255})`;
        return { path: getGlyphPath(layer.gid), fill };
      });
  }

  return (text) => {
    const { glyphs, positions } = runParser(() => font.layout(text));
    let x = 0;
    const layers = glyphs.flatMap(({ id }, index) => {
      const { xAdvance = 0, xOffset = 0, yOffset = 0 } = positions[index] ?? {};
      const left = x + xOffset;
      x += xAdvance;
      const visibleLayers = getGlyphLayers(id).filter(({ path }) => id > 0 && path.commands.length > 0);
      return visibleLayers.map(({ path, fill }) => ({ path: path.translate(left, yOffset), fill }));
    });
    const boxes = layers.map(({ path }) => runParser(() => path.bbox));
    const left = Math.min(...boxes.map((box) => box.minX));
    const right = Math.max(...boxes.map((box) => box.maxX));
    const bottom = Math.min(...boxes.map((box) => box.minY));
    const top = Math.max(...boxes.map((box) => box.maxY));
    if (!(right > left && top > bottom)) return undefined;
    const paths = layers.map(({ path, fill }) => `<path fill="${fill ?? "inherit"}" d="${path.toSVG()}"/>`);
    return {
      svg: paths.join(""),
      left,
      middle: (bottom + top) / 2,
      width: right - left,
      height: top - bottom,
    };
  };
}
