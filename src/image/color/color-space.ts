import type { Cicp } from "../../common/cicp.ts";

export type Vector3 = [number, number, number];

/** An RGB color space, defined by its conversion to linear sRGB. */
export interface ColorSpace {
  /** Converts a value from 0 to 1 to linear light, where 1 is reference white. */
  toLinear(value: number): number;
  /** Row-major. */
  matrix: Vector3[];
  /** Whether values can exceed reference white, and need tone mapping. */
  isHdr?: boolean;
}

const PQ = 16;
const HLG = 18;
/** HDR reference white in cd/m² (ITU-R BT.2408), and the relative peak of the display that HLG is rendered for. */
const REFERENCE_WHITE_NITS = 203;
export const HDR_PEAK = 1000 / REFERENCE_WHITE_NITS;

const IDENTITY: Vector3[] = [
  [1, 0, 0],
  [0, 1, 0],
  [0, 0, 1],
];

/** By CICP primaries code. BT.601 and BT.709 are omitted: encoders write them by default for sRGB pixels. */
const matrices: Record<number, Vector3[]> = {
  // BT.2020.
  9: [
    [1.660491, -0.587641, -0.07285],
    [-0.12455, 1.1329, -0.008349],
    [-0.018151, -0.100579, 1.11873],
  ],
  // Cinema P3, with its white adapted.
  11: [
    [1.157516, -0.154962, -0.002554],
    [-0.0415, 1.045568, -0.004068],
    [-0.01805, -0.078578, 1.096628],
  ],
  // Display P3.
  12: [
    [1.22494, -0.22494, 0],
    [-0.042057, 1.042057, 0],
    [-0.019638, -0.078636, 1.098274],
  ],
};

/** By CICP transfer code. BT.601 and BT.709 are omitted: like browsers, we treat them as sRGB. */
const curves: Record<number, ColorSpace["toLinear"]> = {
  4: (value) => value ** 2.2,
  5: (value) => value ** 2.8,
  8: (value) => value,
  [PQ]: fromPq,
  17: (value) => (value ** 2.6 * 52.37) / 48,
  [HLG]: fromHlg,
};

/** Returns `undefined` for sRGB, and for code points that are treated as sRGB. */
export function getCicpColorSpace(cicp: Pick<Cicp, "primaries" | "transfer">): ColorSpace | undefined {
  const [matrix, toLinear] = [matrices[cicp.primaries], curves[cicp.transfer]];
  if (!matrix && !toLinear) return undefined;
  return { matrix: matrix ?? IDENTITY, toLinear: toLinear ?? fromSrgb, isHdr: isHdr(cicp) };
}

export const srgb: ColorSpace = { matrix: IDENTITY, toLinear: fromSrgb };

export function isHdr({ transfer }: Pick<Cicp, "transfer">): boolean {
  return transfer === PQ || transfer === HLG;
}

/** Whether conversion would make no visible difference. sRGB has dozens of slightly different profiles. */
export function isSrgb({ matrix, toLinear }: ColorSpace): boolean {
  const identity = IDENTITY.flat();
  return (
    matrix.flat().every((value, index) => Math.abs(value - (identity[index] as number)) < 0.002) &&
    [0.03, 0.1, 0.25, 0.5, 0.75, 1].every((level) => Math.abs(toLinear(level) / fromSrgb(level) - 1) < 0.01)
  );
}

export function toSrgb(light: number): number {
  return light <= 0.0031308 ? light * 12.92 : 1.055 * light ** (1 / 2.4) - 0.055;
}

export function fromSrgb(value: number): number {
  return value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
}

function fromPq(value: number): number {
  const root = value ** (1 / 78.84375);
  const light = (Math.max(0, root - 0.8359375) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125);
  return (light * 10_000) / REFERENCE_WHITE_NITS;
}

/** The display gamma is applied per channel, as for video, so that a photo matches its video clip. */
function fromHlg(value: number): number {
  const scene =
    value <= 0.5 ? value ** 2 / 3 : (Math.exp((value - 0.55991073) / 0.17883277) + 0.28466892) / 12;
  return scene ** 1.2 * HDR_PEAK;
}
