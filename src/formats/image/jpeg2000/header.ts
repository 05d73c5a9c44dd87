import type { Size } from "../../../common/geometry.ts";
import type { Source } from "../../../common/source.ts";
import {
  type Box,
  FieldReader,
  findBox,
  findBoxBody,
  parseBoxes,
  readFileBox,
  throwMalformedError,
} from "../../../parsers/boxes.ts";
import { readUint8, readUint16BE, readUint32BE } from "../../../parsers/integers.ts";
import { signatures } from "../signatures.ts";

export interface Jpeg2000Header extends Size {
  /** The number of components in the codestream. `bits` is the depth of the first. */
  components: number;
  bits: number;
  /** The number of decomposition levels: how many times the image can be halved while decoding. */
  levels: number;
  /** Whether the image is offset from the origin of its reference grid. */
  isOffset: boolean;
  /** The channels per palette entry, if the samples are palette indexes. */
  paletteChannels?: number;
  /** JP2's enumerated color space, unless an ICC profile is used. */
  colorSpace?: number;
  icc?: Buffer;
  /** The offset at which the codestream ends. In a truncated file it may exceed the file size. */
  end: number;
}

const MARKER = { size: 0xff51, style: 0xff52, componentStyle: 0xff53, tile: 0xff90 };
const MAX_SEGMENT_COUNT = 256;
const METHOD = { enumerated: 1, restrictedProfile: 2, anyProfile: 3 };

/** Reads the header of a JP2 or JPX file, or of a raw codestream. */
export async function readJpeg2000Header(source: Source): Promise<Jpeg2000Header> {
  if (signatures.j2k(await source.read(0, 4)))
    return { ...(await readCodestream(source, 0)), end: source.size };
  const codestream = await findBox(source, ["jp2c"]);
  if (!codestream) throwMalformedError("it has no codestream");
  const boxes = parseBoxes(await readFileBox(source, "jp2h"));
  const palette = findBoxBody(boxes, "pclr");
  return {
    ...(await readCodestream(source, codestream.start)),
    ...parseColorBoxes(boxes),
    paletteChannels: palette && readUint8(palette, 2),
    end: codestream.end,
  };
}

function parseColorBoxes(boxes: Box[]): Pick<Jpeg2000Header, "colorSpace" | "icc"> {
  const findColorBox = (...methods: number[]) =>
    boxes.find(({ type, body }) => type === "colr" && methods.includes(readUint8(body, 0)))?.body;
  const enumerated = findColorBox(METHOD.enumerated);
  return {
    colorSpace: enumerated && readUint32BE(enumerated, 3),
    icc: findColorBox(METHOD.restrictedProfile, METHOD.anyProfile)?.subarray(3),
  };
}

async function readCodestream(source: Source, start: number) {
  let grid: ReturnType<typeof parseGrid> | undefined;
  const levels: number[] = [];
  for (let offset = start + 2, segmentCount = 0; segmentCount < MAX_SEGMENT_COUNT; segmentCount++) {
    const segment = await source.read(offset, 48);
    const marker = readUint16BE(segment, 0);
    if (marker === MARKER.tile) break;
    if (marker === MARKER.size) grid ??= parseGrid(new FieldReader(segment.subarray(6)));
    if (marker === MARKER.style) levels.push(readUint8(segment, 9));
    if (marker === MARKER.componentStyle) levels.push(readUint8(segment, 6));
    offset += 2 + readUint16BE(segment, 2);
  }
  if (!grid || levels.length === 0) throwMalformedError("its main header is incomplete");
  return { ...grid, levels: Math.min(...levels) };
}

function parseGrid(fields: FieldReader) {
  const [right = 0, bottom = 0, left = 0, top = 0] = fields.readList(8, () => fields.readUint(4));
  if (right <= left || bottom <= top) throwMalformedError("it has no pixels");
  const [components, depth] = [fields.readUint(2), fields.readUint(1)];
  const size = { width: right - left, height: bottom - top };
  return { ...size, isOffset: left + top > 0, components, bits: (depth & 0x7f) + 1 };
}
