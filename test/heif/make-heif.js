// Builds HEIF files of any layout from tiles that FFmpeg encodes.
import { execFileSync } from "node:child_process";

const createIntegerPacker = (byteCount) => (value) => {
  const field = Buffer.alloc(byteCount);
  field[value < 0 ? "writeIntBE" : "writeUIntBE"](value, 0, byteCount);
  return field;
};
const [packUint8, packUint16, packUint32] = [1, 2, 4].map(createIntegerPacker);
const concatParts = (parts) => Buffer.concat(parts.flat(3).map((part) => Buffer.from(part)));
const createBox = (type, ...parts) =>
  concatParts([packUint32(concatParts(parts).length + 8), type, ...parts]);

export const createIspeBox = (width, height) => createBox("ispe", [0, width, height].map(packUint32));
export const createIrotBox = (quarterTurns) => createBox("irot", packUint8(quarterTurns));
export const createImirBox = (axis) => createBox("imir", packUint8(axis));
export const createIccBox = (profile) => createBox("colr", "prof", profile);
export const createAuxCBox = (urn) => createBox("auxC", packUint32(0), `${urn}\0`);
export const ALPHA_PROPERTY = createAuxCBox("urn:mpeg:hevc:2015:auxid:1");

export function createNclxBox({ primaries = 1, transfer = 13, matrix = 6, fullRange = true } = {}) {
  return createBox(
    "colr",
    "nclx",
    [primaries, transfer, matrix].map(packUint16),
    packUint8(fullRange ? 0x80 : 0),
  );
}

export function createClapBox({ left, top, width, height }, inputSize) {
  const [x, y] = [2 * left + width - inputSize.width, 2 * top + height - inputSize.height];
  return createBox("clap", [width, 1, height, 1, x, 2, y, 2].map(packUint32));
}

/** Encodes one item per `width` by `height` tile of a sharp pipeline, in row-major order. */
export async function encodeTiles(image, options = {}) {
  const { data, info } = await image.removeAlpha().raw().toBuffer({ resolveWithObject: true });
  const { width = info.width, height = info.height, format = "yuv420p", range = "pc" } = options;
  const { matrix = "bt470bg", x265 = "qp=8" } = options;
  const weights = { bt470bg: "bt601", bt2020nc: "bt2020" }[matrix] ?? matrix;
  const scale = `scale=out_range=${range}:flags=accurate_rnd${format === "gbrp" ? "" : `:out_color_matrix=${weights}`}`;
  const stream = execFileSync(
    "ffmpeg",
    [
      ...[
        "-v",
        "error",
        "-f",
        "rawvideo",
        "-pix_fmt",
        "rgb24",
        "-s",
        `${info.width}x${info.height}`,
        "-i",
        "-",
      ],
      ...["-vf", `untile=${info.width / width}x${info.height / height},${scale},format=${format}`],
      ...["-color_range", range, "-colorspace", matrix, "-fps_mode", "passthrough", "-c:v", "libx265"],
      ...[
        "-preset",
        "ultrafast",
        "-x265-params",
        `keyint=1:info=0:log-level=error:${x265}`,
        "-f",
        "hevc",
        "-",
      ],
    ],
    { input: data, maxBuffer: 1 << 28 },
  );
  const units = stream
    .toString("latin1")
    .split("\0\0\x01")
    .slice(1)
    .map((unit) => Buffer.from(unit.endsWith("\0") ? unit.slice(0, -1) : unit, "latin1"));
  const arrays = units
    .slice(0, 3)
    .map((unit) => [packUint8(unit[0] >> 1), packUint16(1), packUint16(unit.length), unit]);
  const properties = [
    createBox("hvcC", packUint8(1), Buffer.alloc(20), packUint8(3), packUint8(3), arrays),
    createIspeBox(width, height),
  ];
  return units
    .filter((unit) => unit[0] >> 1 < 32)
    .map((unit) => ({ type: "hvc1", data: concatParts([packUint32(unit.length), unit]), properties }));
}

export async function encodeItem(image, options) {
  return (await encodeTiles(image, options))[0];
}

export function createGridItem(tiles, columns, width, height) {
  const data = concatParts([
    packUint16(0),
    packUint8(tiles.length / columns - 1),
    packUint8(columns - 1),
    packUint16(width),
    packUint16(height),
  ]);
  return { type: "grid", data, properties: [createIspeBox(width, height)], inputs: tiles };
}

/** Encodes `image` as a grid, as cameras do. Its width and height must be multiples of `columns`. */
export async function encodeGrid(image, columns = 2) {
  const { width, height } = (await image.clone().raw().toBuffer({ resolveWithObject: true })).info;
  const tiles = await encodeTiles(image, { width: width / columns, height: height / columns });
  return createGridItem(tiles, columns, width, height);
}

export function withProperties(item, ...properties) {
  return { ...item, properties: [...item.properties, ...properties] };
}

/** `attached` lists the items that reference `main`, by reference type: `{ thmb: [preview] }`. */
export function createHeif(
  main,
  attached = {},
  { brands = "heic\0\0\0\0mif1heic", premultiplied = false } = {},
) {
  const items = [];
  const references = [];
  const addReference = (type, from, to) =>
    references.push(createBox(type, packUint16(from), packUint16(to.length), to.map(packUint16)));
  function addItem(item) {
    const id = items.push(item);
    if (item.inputs) addReference("dimg", id, item.inputs.map(addItem));
    return id;
  }
  // The primary item comes last, so that truncating the file leaves the other items complete.
  const attachedIds = Object.entries(attached).flatMap(([type, list]) =>
    list.map((item) => [type, addItem(item)]),
  );
  const primary = addItem(main);
  for (const [type, id] of attachedIds) addReference(type, id, [primary]);
  if (premultiplied) addReference("prem", primary, [attachedIds[0][1]]);

  const properties = [...new Set(items.flatMap((item) => item.properties))];
  const blobs = [...new Set(items.map((item) => item.data))];
  const serializeItems = (write) =>
    items.map((item, index) => concatParts(write(item, packUint16(index + 1))));
  const getBlobOffset = (data) =>
    blobs.slice(0, blobs.indexOf(data)).reduce((sum, { length }) => sum + length, 0);
  const getPropertyIndexes = (item) =>
    item.properties.map((property) => packUint8(properties.indexOf(property) + 1));
  const createHeader = (dataOffset) => {
    const locations = serializeItems(({ data }, id) => [
      id,
      packUint16(0),
      packUint16(1),
      packUint32(dataOffset + getBlobOffset(data)),
      packUint32(data.length),
    ]);
    const infoEntries = serializeItems(({ type }, id) => [
      createBox("infe", packUint32(2 << 24), id, packUint16(0), type, packUint8(0)),
    ]);
    const associations = serializeItems((item, id) => [
      id,
      packUint8(item.properties.length),
      getPropertyIndexes(item),
    ]);
    const metaBoxes = [
      createBox("hdlr", Buffer.alloc(8), "pict", Buffer.alloc(13)),
      createBox("pitm", packUint32(0), packUint16(primary)),
      createBox("iloc", packUint32(0), packUint16(0x4400), packUint16(items.length), locations),
      createBox("iinf", packUint32(0), packUint16(items.length), infoEntries),
      createBox("iref", packUint32(0), references),
      createBox(
        "iprp",
        createBox("ipco", properties),
        createBox("ipma", packUint32(0), packUint32(items.length), associations),
      ),
    ];
    return concatParts([createBox("ftyp", brands), createBox("meta", packUint32(0), metaBoxes)]);
  };
  return concatParts([createHeader(createHeader(0).length + 8), createBox("mdat", blobs)]);
}
