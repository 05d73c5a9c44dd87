// Hidden slides are not pages. They stay in LibreOffice's copy, so that slide number fields keep their values.

import { ProofsheetError } from "../../common/errors.ts";
import type { SheetView } from "../../engines/libreoffice/request.ts";
import { getAttribute, type Tag } from "../../parsers/xml.ts";

export interface Slide {
  isHidden: boolean;
}

export interface OdfSlide extends Slide {
  masterName?: string;
}

/** A template without slides counts as one page, which shows its master. */
export function countVisibleSlides(slides: Slide[]): number {
  return slides.length === 0 ? 1 : slides.filter(({ isHidden }) => !isHidden).length;
}

/** Returns `undefined` if no slide is hidden. Throws `unsupported` if all are. */
export function listVisibleSlides(slides: Slide[]): SheetView[] | undefined {
  const views = slides.flatMap(({ isHidden }, index) => (isHidden ? [] : { index }));
  if (views.length === slides.length) return undefined;
  if (views.length > 0) return views;
  throw new ProofsheetError("unsupported", "Every slide of the presentation is hidden.");
}

/** Collects the slides of OpenDocument or OpenOffice.org 1 XML. Pass each tag to `visitTag`, in document order. */
export function createOdfSlideCollector(): { slides: OdfSlide[]; visitTag(tag: Tag): void } {
  const slides: OdfSlide[] = [];
  const hiddenStyleNames = new Set<string | undefined>();
  let styleName: string | undefined;
  let objectDepth = 0;

  function visitTag(tag: Tag): void {
    // In a flat file, an embedded object has its own styles and pages inline.
    if (tag.name === "object") objectDepth += Number(tag.opens) - Number(tag.closes);
    if (objectDepth > 0) return;
    if (tag.name === "style") {
      const isPageStyle = !tag.closes && getAttribute(tag, "family") === "drawing-page";
      styleName = isPageStyle ? getAttribute(tag, "name") : undefined;
    } else if (tag.name === "page" && tag.opens) {
      const isHidden = hiddenStyleNames.has(getAttribute(tag, "style-name"));
      slides.push({ isHidden, masterName: getAttribute(tag, "master-page-name") });
    } else if (styleName && getAttribute(tag, "visibility") === "hidden") hiddenStyleNames.add(styleName);
  }

  return { slides, visitTag };
}
