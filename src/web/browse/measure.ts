import type { RefObject } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import type { Size } from "../../common/geometry.ts";

/** Returns the client size of `ref`'s element, and updates on each resize. */
export function useSize(ref: RefObject<HTMLElement | null>): Size {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const element = ref.current as HTMLElement;
    const measureElement = () => setSize({ width: element.clientWidth, height: element.clientHeight });
    const observer = new ResizeObserver(measureElement);
    observer.observe(element);
    // The observer's first callback comes a frame later.
    measureElement();
    return () => observer.disconnect();
  }, []);
  return size;
}

export function clamp(value: number, min: number, max: number): number {
  return Math.max(min, Math.min(max, value));
}

/** Returns an image's size in pixels, or `undefined` if the browser cannot decode it. */
export async function readImageSize(blob: Blob): Promise<Size | undefined> {
  const bitmap = await createImageBitmap(blob).catch(() => undefined);
  const size = bitmap && { width: bitmap.width, height: bitmap.height };
  bitmap?.close();
  return size;
}
