import type { Cicp } from "../../common/cicp.ts";
import { ProofsheetError } from "../../common/errors.ts";

export const IDENTITY_MATRIX = 0;
const YCGCO = 8;
const MAX_SUPPORTED_MATRIX = 10;
/** The luma coefficients of red and blue, by matrix. Any other matrix is BT.601, the default of HEIF. */
const lumaCoefficients: Record<number, [number, number]> = {
  1: [0.2126, 0.0722],
  4: [0.3, 0.11],
  7: [0.212, 0.087],
  9: [0.2627, 0.0593],
  10: [0.2627, 0.0593],
};

/** The weight of each of three planes, and a constant. */
export type Weights = [number, number, number, number];

/** Returns the weights that produce red, green and blue from 0 to 1. A single plane is gray for any matrix. */
export function computeRgbWeights(
  cicp: Pick<Cicp, "matrix" | "fullRange">,
  depth: number,
  planeCount: number,
): Weights[] {
  const { matrix, fullRange } = cicp;
  const depthScale = 2 ** (depth - 8);
  const luma = fullRange
    ? { offset: 0, range: 2 ** depth - 1 }
    : { offset: 16 * depthScale, range: 219 * depthScale };
  const chroma =
    matrix === IDENTITY_MATRIX
      ? luma
      : { offset: 128 * depthScale, range: fullRange ? luma.range : 224 * depthScale };
  return (planeCount === 1 ? [[1], [1], [1]] : getMatrixRows(matrix)).map(([y = 0, cb = 0, cr = 0]) => [
    y / luma.range,
    cb / chroma.range,
    cr / chroma.range,
    (-y * luma.offset) / luma.range - ((cb + cr) * chroma.offset) / chroma.range,
  ]);
}

function getMatrixRows(matrix: number): number[][] {
  // The planes are green, blue and red.
  if (matrix === IDENTITY_MATRIX) return [[0, 0, 1], [1], [0, 1]];
  if (matrix === YCGCO)
    return [
      [1, -1, 1],
      [1, 1],
      [1, -1, -1],
    ];
  if (matrix > MAX_SUPPORTED_MATRIX)
    throw new ProofsheetError("unsupported", `proofsheet cannot convert color matrix ${matrix}.`);
  const [red, blue] = lumaCoefficients[matrix] ?? [0.299, 0.114];
  const green = 1 - red - blue;
  return [
    [1, 0, 2 - 2 * red],
    [1, (-blue * (2 - 2 * blue)) / green, (-red * (2 - 2 * red)) / green],
    [1, 2 - 2 * blue, 0],
  ];
}
