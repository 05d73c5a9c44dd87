// Builders for each manufacturer's RAW container around the supplied previews. The sensor data is filler.
import { concatBytes, packBigEndian, packLittleEndian, withSegment } from "./bytes.js";
import { adobeRgbExif, asLong, asShort, asSignedRationals, createStripTags, createTiff } from "./tiff.js";

const SENSOR = { width: 60, height: 40, channels: 1, bits: 16, photometric: 32803 };
const createSensorTags = (overrides) =>
  createStripTags(Buffer.alloc(60 * 40 * 2, 0x22), { ...SENSOR, ...overrides });
const createJpegPointer = (jpeg) => ({ 513: asLong(jpeg), 514: asLong(jpeg.length) });
const createJpegStrip = (jpeg, overrides) =>
  createStripTags(jpeg, { width: 1, height: 1, photometric: 6, compression: 7, ...overrides });
/** The start of a lossless JPEG that is larger than any preview. */
const lossless = concatBytes(
  [0xff, 0xd8, 0xff, 0xc3, 0, 11, 14],
  packBigEndian(2, 4000, 6000),
  [1, 1, 0x11, 0, 0xff, 0xd9],
);
const createBox = (type, ...parts) =>
  concatBytes(packBigEndian(4, 8 + concatBytes(...parts).length), type, ...parts);

export function createDngContainer(root, ...children) {
  return createTiff({
    254: asLong(1),
    ...root,
    330: asLong(createSensorTags(), ...children),
    50706: Buffer.from([1, 4, 0, 0]),
  });
}

/** Camera values for white, which is neutral only after the file's white balance is applied. */
const NEUTRAL = [0.5, 1, 0.625];
/** From XYZ to linear sRGB, which this camera's filters match once they are balanced. */
const XYZ_TO_SRGB = [3.2406, -1.5372, -0.4986, -0.9689, 1.8758, 0.0415, 0.0557, -0.204, 1.057];

const SRGB_TO_LINEAR = Array.from({ length: 256 }, (_, level) => ((level / 255 + 0.055) / 1.055) ** 2.4);

/** Creates a DNG whose sensor data develops into these sRGB pixels. A `margin` lies outside its default crop. */
export function createSensorDng(
  { data, info: { width, height } },
  { orientation = 1, preview, margin = 0, isLinear, sensorTags, rootTags } = {},
) {
  const channels = isLinear ? 3 : 1;
  const samples = new Uint16Array(width * height * channels).map((_, index) => {
    const pixel = Math.floor(index / channels);
    const color = isLinear ? index % 3 : ((pixel % width) % 2) + (Math.floor(pixel / width) % 2);
    return 65_535 * NEUTRAL[color] * SRGB_TO_LINEAR[data[3 * pixel + color]];
  });
  const photometric = isLinear ? 34892 : 32803;
  const sensorDirectory = {
    254: asLong(0),
    ...createStripTags(Buffer.from(samples.buffer), { width, height, channels, bits: 16, photometric }),
    ...(!isLinear && { 33421: asShort(2, 2), 33422: Buffer.from([0, 1, 1, 2]) }),
    50719: asShort(margin, margin),
    50720: asShort(width - 2 * margin, height - 2 * margin),
    ...sensorTags,
  };
  return createTiff({
    ...(preview
      ? { 254: asLong(1), ...createJpegStrip(preview), 330: asLong(sensorDirectory) }
      : sensorDirectory),
    271: Buffer.from("Made\0"),
    272: Buffer.from("Up\0"),
    274: orientation,
    50706: Buffer.from([1, 4, 0, 0]),
    50721: asSignedRationals(...XYZ_TO_SRGB),
    50728: asSignedRationals(...NEUTRAL),
    ...rootTags,
  });
}

export const rawBuilders = {
  dng: ({ large, small, orientation, decoy = small }) =>
    // A lossy DNG's sensor data is an ordinary JPEG too.
    createDngContainer(
      { ...createJpegStrip(small), 274: orientation },
      createJpegStrip(decoy, { photometric: 34892 }),
      createJpegStrip(large),
    ),

  cr2: ({ large, small, orientation, adobeRgb }) => {
    const data = { 259: 6, 273: asLong(lossless), 279: asLong(lossless.length) };
    const root = {
      259: 6,
      273: asLong(large),
      274: orientation,
      279: asLong(large.length),
      ...(adobeRgb && adobeRgbExif),
    };
    return createTiff(
      { ...root, next: { ...createJpegPointer(small), next: data } },
      { extra: "CR\x02\0\0\0\0\0" },
    );
  },

  nef: ({ large, small, orientation, adobeRgb }) => {
    const makerNote = concatBytes("Nikon\0\x02\x10\0\0", createTiff({ 30: adobeRgb ? 2 : 1 }));
    const root = {
      ...createStripTags(Buffer.alloc(16 * 12 * 3), { width: 16, height: 12 }),
      274: orientation,
      34665: asLong({ 37500: makerNote }),
    };
    return createTiff(
      {
        ...root,
        330: asLong(
          createJpegPointer(large),
          createSensorTags({ compression: 34713 }),
          createJpegPointer(small),
        ),
      },
      { bigEndian: true },
    );
  },

  arw: ({ large, small, orientation }) =>
    createTiff({
      274: orientation,
      330: asLong(createSensorTags({ compression: 32767 })),
      ...createJpegPointer(large),
      next: createJpegPointer(small),
    }),

  pef: ({ large, small, orientation }) =>
    createTiff(
      {
        ...createSensorTags(),
        274: orientation,
        next: { ...createJpegPointer(small), next: createJpegPointer(large) },
      },
      { bigEndian: true },
    ),

  rw2: ({ large, orientation }) =>
    createTiff({ 46: large, 273: asLong(0xffffffff), 274: orientation, 279: asLong(0) }, { head: "IIU\0" }),

  orf: ({ large, orientation }) => {
    const createEntry = (tag, type, value) =>
      concatBytes(packLittleEndian(2, tag, type), packLittleEndian(4, 1, value));
    const settings = concatBytes(
      packLittleEndian(2, 2),
      createEntry(0x101, 4, 60),
      createEntry(0x102, 4, large.length),
      packLittleEndian(4, 0),
    );
    const makerNote = concatBytes(
      "OLYMPUS\0II\x03\0",
      packLittleEndian(2, 1),
      createEntry(0x2020, 13, 30),
      packLittleEndian(4, 0),
      settings,
      large,
    );
    return createTiff(
      { ...createSensorTags({ photometric: 1 }), 274: orientation, 34665: asLong({ 37500: makerNote }) },
      { head: "IIRO" },
    );
  },

  raf: ({ large, orientation }) => {
    const jpeg = withSegment(large, 0xe1, "Exif\0\0", createTiff({ 274: asShort(orientation) }));
    const end = 148 + jpeg.length;
    const head = concatBytes(
      Buffer.concat([concatBytes("FUJIFILMCCD-RAW 0201FF129502")], 84),
      packBigEndian(4, 148, jpeg.length, end, 0, end, 500),
    );
    return concatBytes(Buffer.concat([head], 148), jpeg, Buffer.alloc(500));
  },

  cr3: ({ large, small, orientation, adobeRgb }) => {
    const type = createBox("ftyp", "crx \0\0\0\x01crx isom");
    const preview = createBox(
      "uuid",
      Buffer.from("eaf42b5e1c984b88b9fbb7dc406e4d160000000000000001", "hex"),
      createBox(
        "PRVW",
        packBigEndian(4, 0),
        packBigEndian(2, 1, 0, 0, 1),
        packBigEndian(4, small.length),
        small,
      ),
    );
    const createTrack = (position, length) =>
      createBox(
        "trak",
        createBox(
          "mdia",
          createBox(
            "minf",
            createBox(
              "stbl",
              createBox("stsz", packBigEndian(4, 0, length, 1)),
              createBox("co64", packBigEndian(4, 0, 1), packBigEndian(8, position)),
            ),
          ),
        ),
      );
    const createMovieBox = (previewOffset) => {
      const table = createBox(
        "CTBO",
        packBigEndian(4, 1, 2),
        packBigEndian(8, previewOffset, preview.length),
      );
      const canon = createBox(
        "uuid",
        Buffer.from("85c0b687820f11e08111f4ce462b6a48", "hex"),
        createBox("CNCV", "CanonCR3_001/00.09.00/00.00.00"),
        table,
        createBox("CMT1", createTiff({ 274: orientation })),
        createBox("CMT3", createTiff({ 180: adobeRgb ? 2 : 1 })),
      );
      const dataOffset = previewOffset + preview.length + 8;
      return createBox(
        "moov",
        canon,
        createTrack(dataOffset, large.length),
        createTrack(dataOffset + large.length, 500),
      );
    };
    return concatBytes(
      type,
      createMovieBox(type.length + createMovieBox(0).length),
      preview,
      createBox("mdat", large, Buffer.alloc(500)),
    );
  },

  crw: ({ large, small, orientation }) => {
    const createHeap = (...records) => {
      let offset = 0;
      const table = records.map(([type, bytes]) => {
        offset += bytes.length;
        return concatBytes(
          packLittleEndian(2, type),
          packLittleEndian(4, bytes.length, offset - bytes.length),
        );
      });
      return concatBytes(
        ...records.map(([, bytes]) => bytes),
        packLittleEndian(2, records.length),
        ...table,
        packLittleEndian(4, offset),
      );
    };
    const info = packLittleEndian(4, 60, 40, 0, { 1: 0, 3: 180, 6: 90, 8: -90 }[orientation]);
    return concatBytes(
      "II",
      packLittleEndian(4, 26),
      "HEAPCCDR",
      Buffer.alloc(12),
      createHeap([0x2007, large], [0x2008, small], [0x300a, createHeap([0x1810, info])]),
    );
  },
};
