import type { RefObject } from "preact";
import { useRef } from "preact/hooks";
import { useAbortableLayoutEffect } from "../effects.ts";
import { clamp } from "../measure.ts";

export interface Point {
  x: number;
  y: number;
}

type ElementRef = RefObject<HTMLElement | null>;
type ZoomHandler = (factor: number, point: Point) => void;

const MIN_SWIPE_DISTANCE = 50;
/** The maximum delta of one wheel event, in pixels, so that one mouse wheel notch zooms by a small step. */
const MAX_WHEEL_DELTA = 60;

/** Returns handlers that report a one-finger horizontal swipe: 1 for the next file, -1 for the previous. */
export function useSwipe(onSwipe: (direction: number) => void) {
  const start = useRef<Touch | undefined>(undefined);
  return {
    onTouchStart(event: TouchEvent) {
      const isConsumed = event.composedPath().some(shouldConsumeSwipes);
      start.current = event.touches.length === 1 && !isConsumed ? event.touches[0] : undefined;
    },
    onTouchEnd({ changedTouches: [end] }: TouchEvent) {
      if (!start.current || !end || getSelection()?.type === "Range") return;
      const deltaX = start.current.clientX - end.clientX;
      const deltaY = Math.abs(start.current.clientY - end.clientY);
      if (Math.abs(deltaX) > Math.max(MIN_SWIPE_DISTANCE, 2 * deltaY)) onSwipe(Math.sign(deltaX));
    },
  };
}

function shouldConsumeSwipes(element: EventTarget): boolean {
  if (!(element instanceof Element)) return false;
  const isScrollable =
    element.scrollWidth > element.clientWidth && getComputedStyle(element).overflowX === "auto";
  return isScrollable || element.matches("video, audio, [data-zoom=in]");
}

/**
 * Reports a pinch on a touch screen or a touchpad, with the anchor point in `ref`'s element. A touchpad's pinch is a wheel
 * event with Ctrl. With `zoomsOnWheel`, any wheel event zooms.
 */
export function usePinch(ref: ElementRef, zoomsOnWheel: boolean, onZoom: ZoomHandler): void {
  const latest = useRef(onZoom);
  latest.current = onZoom;
  useAbortableLayoutEffect([], (signal) => {
    const element = ref.current as HTMLElement;
    const options = { signal, passive: false };
    let touchDistance = 0;
    const onWheel = (event: WheelEvent) => {
      if (!zoomsOnWheel && !event.ctrlKey) return;
      event.preventDefault();
      const pixels = clamp(event.deltaY * (event.deltaMode ? 20 : 1), -MAX_WHEEL_DELTA, MAX_WHEEL_DELTA);
      latest.current(Math.exp(-pixels / (event.ctrlKey ? 120 : 240)), getRelativePoint(element, event));
    };
    const onTouch = (event: TouchEvent) => {
      const [a, b] = event.touches;
      if (!a || !b) return;
      if (event.cancelable) event.preventDefault();
      const previousDistance = touchDistance;
      touchDistance = Math.max(1, Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY));
      const midpoint = { clientX: (a.clientX + b.clientX) / 2, clientY: (a.clientY + b.clientY) / 2 };
      if (event.type === "touchmove")
        latest.current(touchDistance / previousDistance, getRelativePoint(element, midpoint));
    };
    element.addEventListener("wheel", onWheel, options);
    element.addEventListener("touchstart", onTouch, options);
    element.addEventListener("touchmove", onTouch, options);
  });
}

export function getRelativePoint(element: Element, pointer: { clientX: number; clientY: number }): Point {
  const { left, top } = element.getBoundingClientRect();
  return { x: pointer.clientX - left, y: pointer.clientY - top };
}
