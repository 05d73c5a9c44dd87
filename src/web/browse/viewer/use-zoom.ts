import { useRef, useState } from "preact/hooks";
import type { Size } from "../../../common/geometry.ts";
import { clamp, useSize } from "../measure.ts";
import { useKeys } from "../use-keys.ts";
import { getRelativePoint, type Point, usePinch } from "./gestures.ts";

/** In CSS pixels per image pixel. */
const MAX_SCALE = 4;
/** A pointer that moves less than this counts as a click. */
const MIN_DRAG_DISTANCE = 5;
const KEY_STEP = 80;

/** `x` and `y` are the fractional image coordinates at the center of the viewport. */
interface Position extends Point {
  /** 1 for a fitted image. "native" means its native resolution, which may become known only after the click. */
  zoom: number | "native";
}

const FITTED: Position = { zoom: 1, x: 0.5, y: 0.5 };

/** Zooms and pans an image of `size` in the element that receives `handlers`, by pointer, wheel, pinch and key. */
export function useZoom(size: Size | undefined) {
  const ref = useRef<HTMLDivElement>(null);
  const viewport = useSize(ref);
  const [position, setPosition] = useState(FITTED);
  const drag = useRef<{ last: Point; distance: number } | undefined>(undefined);
  const { width, height } = size ?? viewport;
  const fitScale = Math.min(1, viewport.width / width, viewport.height / height) || 1;
  const maxZoom = MAX_SCALE / fitScale;
  const actualSizeZoom = 1 / devicePixelRatio / fitScale;
  // An image that is already near its native resolution is zoomed 2x instead.
  const nativeZoom = actualSizeZoom > 1.2 ? actualSizeZoom : 2;
  const resolveZoom = ({ zoom }: Position) => (zoom === "native" ? nativeZoom : zoom);

  /** Computes the image's box in the viewport. It is centered on an axis where it fits, and otherwise leaves no gap. */
  const computeBox = (viewPosition: Position) => {
    const zoom = resolveZoom(viewPosition);
    const box = { width: width * fitScale * zoom, height: height * fitScale * zoom };
    const computeOffset = (center: number, length: number, viewLength: number) =>
      length <= viewLength
        ? (viewLength - length) / 2
        : clamp(viewLength / 2 - center * length, viewLength - length, 0);
    return {
      left: computeOffset(viewPosition.x, box.width, viewport.width),
      top: computeOffset(viewPosition.y, box.height, viewport.height),
      ...box,
    };
  };
  /** Moves the image point at `from` to `to`, and multiplies the zoom by `factor`. */
  const moveView = (from: Point, to: Point, factor: number | "native" = 1) =>
    setPosition((previous) => {
      const box = computeBox(previous);
      const zoom = factor === "native" ? nativeZoom : clamp(resolveZoom(previous) * factor, 1, maxZoom);
      const zoomRatio = zoom / resolveZoom(previous);
      return {
        zoom: factor === "native" ? factor : zoom,
        x: (from.x - box.left + (viewport.width / 2 - to.x) / zoomRatio) / box.width,
        y: (from.y - box.top + (viewport.height / 2 - to.y) / zoomRatio) / box.height,
      };
    });
  const center = { x: viewport.width / 2, y: viewport.height / 2 };
  const zoomBy = (factor: number | "native", point = center) => size && moveView(point, point, factor);
  const isZoomed = resolveZoom(position) > 1.001;
  const toggleZoom = (point = center) => (isZoomed ? setPosition(FITTED) : zoomBy("native", point));
  const box = computeBox(position);

  usePinch(ref, true, zoomBy);
  // On an axis where the image fits, the keys are left to the viewer, which navigates to another file.
  useKeys(({ key, altKey }) => {
    const x = { ArrowLeft: KEY_STEP, ArrowRight: -KEY_STEP }[key];
    const pageStep = viewport.height * 0.9;
    const up = { ArrowUp: KEY_STEP, PageUp: pageStep, Home: box.height }[key];
    const y = up ?? { ArrowDown: -KEY_STEP, PageDown: -pageStep, End: -box.height }[key];
    const canPan = x ? box.width > viewport.width + 1 : y && box.height > viewport.height + 1;
    if (!canPan || altKey) return false;
    moveView({ x: 0, y: 0 }, { x: x ?? 0, y: y ?? 0 });
    return true;
  }, true);

  const handlers = {
    ref,
    "data-zoom": size && (isZoomed ? "in" : "out"),
    onPointerDown(event: PointerEvent) {
      const element = event.currentTarget as Element;
      // A second finger turns a drag into a pinch.
      const isDragStart = event.isPrimary && event.button === 0;
      drag.current = isDragStart ? { last: getRelativePoint(element, event), distance: 0 } : undefined;
      if (drag.current) element.setPointerCapture(event.pointerId);
    },
    onPointerMove(event: PointerEvent) {
      if (!drag.current || !event.buttons) return;
      const { last, distance } = drag.current;
      const point = getRelativePoint(event.currentTarget as Element, event);
      drag.current = { last: point, distance: distance + Math.hypot(point.x - last.x, point.y - last.y) };
      if (isZoomed) moveView(last, point);
    },
    onPointerUp() {
      if (drag.current && drag.current.distance < MIN_DRAG_DISTANCE) toggleZoom(drag.current.last);
      drag.current = undefined;
    },
  };
  /** Device pixels per image pixel. */
  const scale = fitScale * resolveZoom(position) * devicePixelRatio;
  const buttonProps = {
    scale: isZoomed ? scale : undefined,
    canZoomOut: isZoomed,
    canZoomIn: resolveZoom(position) < maxZoom,
    onZoom: zoomBy,
    onToggle: () => toggleZoom(),
  };
  return { handlers, box, scale, isZoomed, buttonProps };
}
