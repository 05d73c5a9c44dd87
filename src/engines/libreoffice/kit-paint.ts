import { getArea, type Size } from "../../common/geometry.ts";
import type { Raster } from "../../common/image-spec.ts";
import type { KitDocument } from "./kit-binding.ts";
import { type OfficeApplication, type PaintView, SHEET_TWIPS_PER_CSS_PIXEL } from "./request.ts";

/** A rectangle of the document, in twips. */
interface Area extends Size {
  x: number;
  y: number;
}

const BGRA = 1;
/** How many viewports are searched in each direction for a sheet's first content. */
const MAX_VIEWPORTS = 5;
/** A channel value below this is darker than a grid line, and so is content. */
const CONTENT_THRESHOLD = 170;
/** A larger image is not supersampled. */
const MAX_SUPERSAMPLED_PIXELS = 1_000_000;

/** Paints a page, a slide, or the top-left region of a sheet. */
export function paintView(document: KitDocument, application: OfficeApplication, view: PaintView): Raster {
  const { part, density } = view;
  // Small text and thin lines look too bold if rendered directly at thumbnail size.
  const supersampling = density < 2 && getArea(view.size) <= MAX_SUPERSAMPLED_PIXELS ? 2 : 1;
  const size = { width: view.size.width * supersampling, height: view.size.height * supersampling };
  if (application !== "calc") return paintArea(document, getPartArea(document, application, part), size);
  document.setPart(part);
  const raster = paintSheet(document, size, SHEET_TWIPS_PER_CSS_PIXEL / density / supersampling);
  // The kit paints a right-to-left sheet mirrored, and expects its client to flip it.
  return hasFlag(document, part, "rtllayout") ? flipHorizontally(raster) : raster;
}

/** Omits hidden sheets, and the blank pages that Writer inserts so that a section starts on the correct side. */
export function listVisibleParts(document: KitDocument, application: OfficeApplication): number[] {
  const parts =
    application === "writer"
      ? getPageAreas(document).flatMap((page, part) => (getArea(page) > 0 ? part : []))
      : [...Array(document.getParts()).keys()].filter(
          (part) => application !== "calc" || hasFlag(document, part, "visible"),
        );
  if (parts.length === 0) throw new Error("The document has no page.");
  return parts;
}

/** Returns the area of `part`, and selects that part unless `application` is Writer. */
export function getPartArea(document: KitDocument, application: OfficeApplication, part: number): Area {
  if (application === "writer") return getPageAreas(document)[part] as Area;
  document.setPart(part);
  return getDocumentArea(document);
}

/** Writer may defer the layout of off-screen pages to idle time, which it never gets here. */
export function repaginateDocument(document: KitDocument): void {
  document.postUnoCommand(".uno:Repaginate", null, false);
}

function getPageAreas(document: KitDocument): Area[] {
  const rectangles: string[] = document.getPartPageRectangles().split(";");
  return rectangles.map((rectangle) => {
    const [x = 0, y = 0, width = 0, height = 0] = rectangle.split(",").map(Number);
    return { x, y, width, height };
  });
}

function hasFlag(document: KitDocument, part: number, flag: string): boolean {
  return Number(JSON.parse(document.getPartInfo(part) ?? "{}")[flag]) === 1;
}

function getDocumentArea(document: KitDocument): Area {
  const [width, height] = [[0], [0]];
  document.getDocumentSize(width, height);
  return { x: 0, y: 0, width: Number(width[0]), height: Number(height[0]) };
}

/** Paints the top-left region or, if that is empty, the region where the content starts. */
function paintSheet(document: KitDocument, box: Size, twipsPerPixel: number): Raster {
  const width = Math.round(box.width * twipsPerPixel);
  const height = Math.round(box.height * twipsPerPixel);
  const paintAt = (x: number, y: number) =>
    paintArea(document, { width, height, x: Math.round(x), y: Math.round(y) }, box);
  const documentArea = getDocumentArea(document);
  for (let row = 0; row < MAX_VIEWPORTS && row * height < documentArea.height; row++) {
    for (let column = 0; column < MAX_VIEWPORTS && column * width < documentArea.width; column++) {
      const raster = paintAt(column * width, row * height);
      const contentOrigin = findContentOrigin(raster);
      if (!contentOrigin) continue;
      const computeStart = (offset: number, length: number) =>
        offset < length / 2 ? 0 : (offset - length / 12) * twipsPerPixel;
      const x = computeStart(column * box.width + contentOrigin.x, box.width);
      const y = computeStart(row * box.height + contentOrigin.y, box.height);
      return x === 0 && y === 0 ? raster : paintAt(x, y);
    }
  }
  return paintAt(0, 0);
}

function findContentOrigin({ data, width }: Raster): { x: number; y: number } | undefined {
  const origin = { x: Infinity, y: Infinity };
  for (let index = 0; index < data.length && origin.x > 0; index++) {
    if ((data[index] as number) >= CONTENT_THRESHOLD) continue;
    const pixel = Math.floor(index / 3);
    origin.x = Math.min(origin.x, pixel % width);
    origin.y = Math.min(origin.y, Math.floor(pixel / width));
  }
  return origin.x === Infinity ? undefined : origin;
}

function flipHorizontally(raster: Raster): Raster {
  const { data, width } = raster;
  // Reversing a row's bytes also swaps red and blue.
  for (let row = 0; row < data.length; row += 3 * width) data.subarray(row, row + 3 * width).reverse();
  for (let offset = 0; offset < data.length; offset += 3) data.subarray(offset, offset + 3).reverse();
  return raster;
}

function paintArea(document: KitDocument, area: Area, { width, height }: Size): Raster {
  const tile = new Uint8Array(width * height * 4);
  document.paintTile(tile, width, height, area.x, area.y, area.width, area.height);
  const redOffset = document.getTileMode() === BGRA ? 2 : 0;
  // The tile has premultiplied alpha, so adding `255 - alpha` composites it over white.
  for (let from = 0, to = 0; from < tile.length; from += 4) {
    const background = 255 - (tile[from + 3] as number);
    const red = tile[from + redOffset] as number;
    const blue = tile[from + 2 - redOffset] as number;
    tile[to++] = red + background;
    tile[to++] = (tile[from + 1] as number) + background;
    tile[to++] = blue + background;
  }
  return { data: tile.subarray(0, width * height * 3), width, height, channels: 3 };
}
