import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Size } from "../../../common/geometry.ts";
import type { Facts } from "../../../common/metadata.ts";
import { ThumbnailError } from "../../client/index.ts";
import { buildApiUrl } from "../data/api.ts";
import { readImageSize } from "../measure.ts";
import { PlaceholderThumbnail, Thumbnail } from "../thumbnail.tsx";
import { Spinner } from "../ui/empty-state.tsx";
import { Controls, Switch, ZoomButtons } from "./controls.tsx";
import { useZoom } from "./use-zoom.ts";
import type { ThumbnailOutcome, ViewedFile } from "./viewed-file.ts";

interface Props {
  file: ViewedFile;
  metadata?: Facts;
  /** Called with the outcome of the thumbnail that shows until the preview has loaded. */
  onPlaceholderOutcome(outcome: ThumbnailOutcome): void;
  onOutcome(outcome: ThumbnailOutcome): void;
  children: ComponentChildren;
}

const PREVIEW_SIDE = 1920;
/** Every tile costs a decode of the file, so tiles are large: a phone's photo fits in one. */
const TILE_SIDE = 4096;
const LOSSLESS_FORMATS = ["png", "gif", "bmp", "tga"];
const PHOTO_FORMATS = ["jpeg", "heic", "avif", "jxl", "webp", "raw", "tiff", "psd", "jp2", "exr"];
const RASTER_FORMATS = [...PHOTO_FORMATS, ...LOSSLESS_FORMATS];

/** A zoomable image. Its full-resolution pixels load on demand, as tiles over the preview. */
export function Photo({ file, metadata, onPlaceholderOutcome, onOutcome, children }: Props) {
  const { entry, path } = file;
  const [preview, setPreview] = useState<Size>();
  const [tileFailure, setTileFailure] = useState<string>();
  const [isPaused, setPaused] = useState(() => matchMedia("(prefers-reduced-motion: reduce)").matches);
  const [animation, setAnimation] = useState<"loaded" | "failed">();
  const size = preview && getNativeSize(preview, metadata);
  const { handlers, box, scale, isZoomed, buttonProps } = useZoom(size);
  // Browsers play every animation format natively except HEIF.
  const isAnimated = Boolean(metadata?.duration || metadata?.mime === "image/apng") && animation !== "failed";
  const isPlaying = isAnimated && !isPaused;
  const isUpscaled = size && isZoomed && !isPlaying && scale * size.width > preview.width;
  const onTile = (outcome: ThumbnailOutcome) =>
    setTileFailure(outcome instanceof ThumbnailError ? outcome.message : undefined);
  const tileProps = { ...file, preview: true, alt: "", dpr: 1, onOutcome: onTile };
  const tileEncoding = LOSSLESS_FORMATS.includes(metadata?.format ?? "")
    ? { type: "png" as const }
    : { quality: 90 };

  return (
    <>
      <div class="photo" {...handlers}>
        {!size && <PlaceholderThumbnail {...file} onOutcome={onPlaceholderOutcome} />}
        <div class={`layers ${size ? "" : "waiting"}`} style={size && toPixelStyle(box)}>
          <Thumbnail
            {...file}
            preview
            onOutcome={(outcome) => {
              onOutcome(outcome);
              if ("blob" in outcome) void readImageSize(outcome.blob).then(setPreview);
            }}
          />
          {isUpscaled && metadata?.format === "svg" && (
            <Thumbnail {...tileProps} width={TILE_SIDE} height={TILE_SIDE} />
          )}
          {isUpscaled &&
            size.width > preview.width &&
            computeTiles(size, scale).map(({ style, ...tile }) => (
              <div key={`${tile.crop} ${tile.width}`} class="detail" style={style}>
                <Thumbnail {...tileProps} {...tile} {...tileEncoding} />
              </div>
            ))}
          {isPlaying && (
            <img
              class="animation"
              src={buildApiUrl("raw", { path, v: entry.version })}
              alt=""
              draggable={false}
              hidden={!animation}
              onLoad={() => setAnimation("loaded")}
              onError={() => setAnimation("failed")}
            />
          )}
        </div>
        {!size && <Spinner />}
      </div>
      {isUpscaled && tileFailure && (
        <p class="footnote" role="alert">
          This is not the full detail. {tileFailure}
        </p>
      )}
      <Controls>
        {size && <ZoomButtons {...buttonProps} />}
        {isAnimated && <Switch label="Pause" isOn={isPaused} onChange={setPaused} />}
        {children}
      </Controls>
    </>
  );
}

/** Returns the maximum resolution that the file can provide. */
function getNativeSize(preview: Size, metadata?: Facts): Size {
  const { format = "", width, height } = metadata ?? {};
  const isDownscaled = Math.max(preview.width, preview.height) >= PREVIEW_SIDE;
  if (!isDownscaled || !width || !height || !RASTER_FORMATS.includes(format)) return preview;
  // A RAW file is rendered from its embedded preview, which may have a different aspect ratio.
  return { width, height: format === "raw" ? Math.round((width * preview.height) / preview.width) : height };
}

/**
 * Computes the tiles of the image, downscaled by the largest power of two that `scale` allows. Each loads once it is
 * visible.
 */
function computeTiles(size: Size, scale: number) {
  const downscaleFactor = 2 ** Math.max(0, Math.floor(-Math.log2(scale)));
  const step = TILE_SIDE * downscaleFactor;
  const splitSide = (side: number) =>
    Array.from({ length: Math.ceil(side / step) }, (_, index) => {
      const length = Math.min(step, side - index * step);
      const pixels = Math.ceil(length / downscaleFactor);
      return { start: (index * step) / side, fraction: length / side, pixels };
    });
  return splitSide(size.height).flatMap((row) =>
    splitSide(size.width).map((column) => {
      const fractions = [column.start, row.start, column.fraction, row.fraction];
      const crop = fractions.map((fraction) => fraction.toFixed(9)).join();
      const [left, top, width, height] = fractions.map((fraction) => `${fraction * 100}%`);
      return { crop, width: column.pixels, height: row.pixels, style: { left, top, width, height } };
    }),
  );
}

/** Rounds to device pixels, or an image at its native size would blur. */
function toPixelStyle(box: Record<string, number>): Record<string, string> {
  const toPixels = (length: number) => `${Math.round(length * devicePixelRatio) / devicePixelRatio}px`;
  return Object.fromEntries(Object.entries(box).map(([name, length]) => [name, toPixels(length)]));
}
