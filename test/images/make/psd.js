import { concatBytes, packBigEndian } from "./bytes.js";

/** Creates an uncompressed PSD from one buffer per channel. `layers` is the declared layer count. */
export function createPsd(planes, { width, height, bits = 8, mode = 3, layers = 0, resources = {} }) {
  const createSection = (...parts) => concatBytes(packBigEndian(4, concatBytes(...parts).length), ...parts);
  const blocks = Object.entries(resources).map(([id, bytes]) =>
    concatBytes("8BIM", packBigEndian(2, id, 0), createSection(bytes), Buffer.alloc(bytes.length % 2)),
  );
  const header = concatBytes(
    "8BPS",
    packBigEndian(2, 1, 0, 0, 0, planes.length),
    packBigEndian(4, height, width),
    packBigEndian(2, bits, mode),
  );
  return concatBytes(
    header,
    createSection(),
    createSection(...blocks),
    layers ? createSection(createSection(packBigEndian(2, layers)), createSection()) : createSection(),
    packBigEndian(2, 0),
    ...planes,
  );
}
