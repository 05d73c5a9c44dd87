import type { Size } from "../../common/geometry.ts";
import type { EncodedImage } from "../../common/image-spec.ts";
import { sharp } from "../../engines/sharp.ts";
import { fitAndEncodeImages, type JobReporter } from "../thumbnail/fit-and-encode.ts";
import type { RenderResult } from "../thumbnail/job.ts";
import type { CollageInput, CollageJob } from "./operation.ts";
import { getCollageSize } from "./sampler.ts";

type Cell = Size & { left: number; top: number };

const TRANSPARENT = { r: 0, g: 0, b: 0, alpha: 0 };
/** Two cells and the gap between them. */
const MIN_SIDE_PIXELS = 3;
/** The memory per output pixel, for the decoded tiles and their resized copies. */
const BYTES_PER_PIXEL = 32;

export async function runCollageJob({ collages }: CollageJob, reporter: JobReporter): Promise<RenderResult> {
  const images: EncodedImage[] = [];
  for (const collage of collages) {
    if (images.length > 0) reporter.reportProgress(images.length / collages.length);
    images.push(...(await renderCollageImage(collage, reporter)));
  }
  return { images, dependencies: [] };
}

/** Arranges up to four thumbnails in a grid, with the background in the gaps. */
async function renderCollageImage(
  { tiles, spec }: CollageInput,
  reporter: JobReporter,
): Promise<EncodedImage[]> {
  const { width, height } = getCollageSize(spec);
  const size = { width: Math.max(MIN_SIDE_PIXELS, width), height: Math.max(MIN_SIDE_PIXELS, height) };
  await reporter.reserveMemory(BYTES_PER_PIXEL * width * height);
  const cells = layoutCells(tiles.length, size, Math.ceil(Math.min(width / 90, height / 60)));
  const layers = await Promise.all(
    tiles.map(async ({ data, cropsFromTop }, index) => {
      const { left, top, ...cell } = cells[index] as Cell;
      const position = cropsFromTop ? "left top" : "centre";
      const { data: input, info } = await sharp(Buffer.from(data, "base64"))
        .resize({ ...cell, fit: "cover", position, withoutEnlargement: true })
        .raw()
        .toBuffer({ resolveWithObject: true });
      return {
        input,
        raw: { width: info.width, height: info.height, channels: info.channels },
        left: left + ((cell.width - info.width) >> 1),
        top: top + ((cell.height - info.height) >> 1),
      };
    }),
  );
  const background = spec.background ?? TRANSPARENT;
  const image = sharp({ create: { ...size, channels: 4, background } }).composite(layers);
  return fitAndEncodeImages({ image, ...size }, [spec], { box: size, reporter });
}

/** One tile fills the box, two are side by side, three are one tall and two small, and four are a 2x2 grid. */
function layoutCells(count: number, { width, height }: Size, gap: number): Cell[] {
  if (count === 1) return [{ left: 0, top: 0, width, height }];
  const half = { width: (width - gap) >> 1, height: (height - gap) >> 1 };
  const right = width - half.width;
  const createTallCell = (left: number) => ({ left, top: 0, width: half.width, height });
  const createUpperCell = (left: number) => ({ left, top: 0, ...half });
  const createLowerCell = (left: number) => ({ left, top: height - half.height, ...half });
  if (count === 2) return [createTallCell(0), createTallCell(right)];
  if (count === 3) return [createTallCell(0), createUpperCell(right), createLowerCell(right)];
  return [createUpperCell(0), createUpperCell(right), createLowerCell(0), createLowerCell(right)];
}
