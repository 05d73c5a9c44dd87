const graphemes = new Intl.Segmenter();
/** The number of characters before the extension that are never truncated. */
const TAIL_GRAPHEME_COUNT = 4;
/** These scripts are cursive or right-to-left, so splitting between two letters would garble the word. */
const UNSPLITTABLE_SCRIPT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;

/**
 * A name that is truncated in the middle if it is too long, since its end distinguishes IMG_1041.jpg from IMG_1042.mov.
 */
export function Name({ name, title = name }: { name: string; title?: string }) {
  const splitIndex = findSplitIndex(name);
  return (
    <span class="name" title={title} dir="auto">
      <span>{name.slice(0, splitIndex)}</span>
      <span>{name.slice(splitIndex)}</span>
    </span>
  );
}

function findSplitIndex(name: string): number {
  const stem = name.replace(/(?<=.)\.[a-z\d]{1,10}$/i, "");
  const graphemeOffsets = Array.from(graphemes.segment(stem), ({ index }) => index);
  const splitIndex = graphemeOffsets.at(-TAIL_GRAPHEME_COUNT) ?? 0;
  return UNSPLITTABLE_SCRIPT.test(stem.slice(Math.max(0, splitIndex - 1)))
    ? stem.replace(/[ \d_()-]{1,8}$/, "").length
    : splitIndex;
}
