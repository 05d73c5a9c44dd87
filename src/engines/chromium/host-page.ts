import type { Size } from "../../common/geometry.ts";

// The tab stays on an empty host page, and each document loads in a new iframe that is scaled to the output size.
// Chromium then paints only the output pixels, and a document's state is discarded with its iframe.

export const IS_HOST_PAGE_READY_SCRIPT =
  'location.protocol === "https:" && document.readyState === "complete"';
export const CLEAR_HOST_PAGE_SCRIPT = "document.documentElement.replaceChildren()";

/** Returns a script that loads `url` in an iframe, and resolves when it is ready for a screenshot. */
export function buildLoadFrameScript(url: string, { width, height }: Size, scale: number): string {
  const style = [
    ...["position: fixed", "inset: 0", "border: 0", "transform-origin: 0 0", `transform: scale(${scale})`],
    ...[`width: ${Math.ceil(width / scale)}px`, `height: ${Math.ceil(height / scale)}px`],
  ];
  return `(async () => {
    const frame = document.createElement("iframe");
    frame.sandbox = "allow-same-origin";
    frame.style.cssText = ${JSON.stringify(style.join(";"))};
    frame.src = ${JSON.stringify(url)};
    await new Promise((resolve) => {
      frame.onload = resolve;
      document.documentElement.replaceChildren(frame);
    });
    // Through the prototype, since an element named "fonts" would shadow document.fonts.
    const page = frame.contentDocument;
    // A fade-in would otherwise be captured while it is still transparent.
    for (const animation of Document.prototype.getAnimations.call(page)) {
      try { animation.finish(); } catch { animation.cancel(); }
    }
    await Reflect.get(Document.prototype, "fonts", page).ready;
  })()`;
}
