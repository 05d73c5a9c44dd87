import { concatBytes, packLittleEndian } from "./bytes.js";

const packFloats = (...values) => Buffer.from(Float32Array.from(values).buffer);
const createAttribute = (name, type, value) =>
  concatBytes(`${name}\0${type}\0`, packLittleEndian(4, value.length), value);

/** Creates an uncompressed OpenEXR file of floats. Each channel is a function of x and y, as fractions. */
export function createExr(channels, { width = 16, height = 12, chromaticities, pixelAspectRatio = 1 } = {}) {
  const names = Object.keys(channels).sort();
  const window = packLittleEndian(4, 0, 0, width - 1, height - 1);
  const header = concatBytes(
    "v/1\x01\x02\0\0\0",
    createAttribute(
      "channels",
      "chlist",
      concatBytes(...names.map((name) => concatBytes(`${name}\0`, packLittleEndian(4, 2, 0, 1, 1))), [0]),
    ),
    chromaticities ? createAttribute("chromaticities", "chromaticities", packFloats(...chromaticities)) : "",
    createAttribute("compression", "compression", Buffer.from([0])),
    createAttribute("dataWindow", "box2i", window),
    createAttribute("displayWindow", "box2i", window),
    createAttribute("lineOrder", "lineOrder", Buffer.from([0])),
    createAttribute("pixelAspectRatio", "float", packFloats(pixelAspectRatio)),
    createAttribute("screenWindowCenter", "v2f", packFloats(0, 0)),
    createAttribute("screenWindowWidth", "float", packFloats(1)),
    [0],
  );
  const rows = Array.from({ length: height }, (_, y) => {
    const sampleRow = (name) =>
      Array.from({ length: width }, (_, x) => channels[name](x / width, y / height));
    const data = packFloats(...names.flatMap(sampleRow));
    return concatBytes(packLittleEndian(4, y, data.length), data);
  });
  const table = rows.map((row, y) => packLittleEndian(4, header.length + 8 * height + y * row.length, 0));
  return concatBytes(header, ...table, ...rows);
}
