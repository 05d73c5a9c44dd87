// A page's Content Security Policy may forbid `blob:` images, as helmet's does. No policy restricts drawing on a
// canvas.
import { ThumbnailError } from "./api.ts";

/** Whether an `<img>` on this page is known to show a blob. */
export let canShowBlobs = false;
let probe: Promise<void> | undefined;

/** Draws `blob` on a canvas. Returns `undefined` if an `<img>` can show it. */
export async function drawCanvasIfBlocked(blob: Blob): Promise<HTMLCanvasElement | undefined> {
  probe ??= probeBlobSupport();
  await probe;
  if (canShowBlobs) return undefined;
  const bitmap = await createImageBitmap(blob).catch(() => {
    throw new ThumbnailError("bad-response", "This browser cannot decode the image.");
  });
  const { width, height } = bitmap;
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d")?.drawImage(bitmap, 0, 0);
  bitmap.close();
  return canvas;
}

async function probeBlobSupport(): Promise<void> {
  const probeSvg = '<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1"/>';
  const image = new Image();
  canShowBlobs = await new Promise((resolve) => {
    image.onload = () => resolve(true);
    image.onerror = () => resolve(false);
    image.src = URL.createObjectURL(new Blob([probeSvg], { type: "image/svg+xml" }));
  });
  URL.revokeObjectURL(image.src);
}
