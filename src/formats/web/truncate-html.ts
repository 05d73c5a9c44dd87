/** Enough for many screens, since menus and hidden elements may precede the visible content. */
const MAX_TAG_COUNT = 12_000;
const MAX_TEXT_LENGTH = 200_000;
/** Each image costs a request, whether or not it succeeds. */
const MAX_IMAGE_COUNT = 200;

/** Returns the start of `html` without its scripts: the browser lays out all of its input, visible or not. */
export function truncateHtml(html: string): string {
  const markup = /<(?:!--|(script|style|title|textarea|iframe)(?=[\s/>])[^<>]*>|[a-z/!][^<>]*>?)/gi;
  const isXhtml = /^\s*<\?xml/.test(html);
  const retainedParts: string[] = [];
  const imageTags = new Set<string>();
  let [tagCount, textLength, position] = [0, 0, 0];
  while (position < html.length) {
    const match = markup.exec(html);
    const start = match?.index ?? html.length;
    const isFull = tagCount > MAX_TAG_COUNT || textLength > MAX_TEXT_LENGTH;
    if (!isFull) retainedParts.push(html.slice(position, Math.min(start, position + MAX_TEXT_LENGTH)));
    textLength += start - position;
    if (!match) break;
    tagCount++;
    const name = match[1]?.toLowerCase();
    // Parsed as HTML, XHTML's <script/> would consume the rest of the page.
    const selfClosed = isXhtml && name !== undefined && match[0].endsWith("/>");
    const endPattern = match[0] === "<!--" ? "-->" : name && !selfClosed ? `</${name}[^<>]*>` : undefined;
    position = endPattern ? findEndOffset(endPattern, html, start + 2) : markup.lastIndex;
    markup.lastIndex = position;
    const isImage = /^<img\s/i.test(match[0]);
    if (isImage && imageTags.size < MAX_IMAGE_COUNT) imageTags.add(match[0]);
    if (isImage && !imageTags.has(match[0])) continue;
    // A style element applies regardless of its position.
    if (name === "style" || (!isFull && name !== "script" && !selfClosed))
      retainedParts.push(html.slice(start, position));
  }
  return retainedParts.join("");
}

function findEndOffset(endPattern: string, html: string, from: number): number {
  const pattern = new RegExp(endPattern, "gi");
  pattern.lastIndex = from;
  return pattern.test(html) ? pattern.lastIndex : html.length;
}
