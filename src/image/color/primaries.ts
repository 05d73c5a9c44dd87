import type { ColorSpace, Vector3 } from "./color-space.ts";

type Matrix = Vector3[];

const SRGB = [0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.3127, 0.329];
/** Converts from XYZ to LMS cone responses, for chromatic adaptation. */
const BRADFORD: Matrix = [
  [0.8951, 0.2664, -0.1614],
  [-0.7502, 1.7135, 0.0367],
  [0.0389, -0.0685, 1.0296],
];

/**
 * Returns a linear color space from the x and y of red, green, blue and white. Degenerate `chromaticities` are treated
 * as sRGB's.
 */
export function createLinearColorSpace(chromaticities = SRGB): ColorSpace {
  const lmsToSrgb = invertMatrix(computeRgbToLms(SRGB));
  const matrix = computeRgbToLms(chromaticities);
  const product = lmsToSrgb.map((row) => applyMatrix(transposeMatrix(matrix), row));
  const isPlausible = product.flat().every((weight) => Math.abs(weight) < 8);
  return isPlausible ? { toLinear: (value) => value, matrix: product } : createLinearColorSpace();
}

/** Returns the matrix from a space's RGB to LMS cone responses, scaled so that its white is 1 in each. */
function computeRgbToLms(chromaticities: number[]): Matrix {
  const [red, green, blue, white] = [0, 2, 4, 6].map((index) => {
    const [x = 0, y = 0] = chromaticities.slice(index);
    return applyMatrix(BRADFORD, [x, y, 1 - x - y]);
  }) as [Vector3, Vector3, Vector3, Vector3];
  const primaries = transposeMatrix([red, green, blue]);
  const scales = applyMatrix(invertMatrix(primaries), white);
  return primaries.map(
    (row, cone) =>
      row.map((value, index) => (value * (scales[index] as number)) / (white[cone] as number)) as Vector3,
  );
}

function applyMatrix(matrix: Matrix, [x, y, z]: Vector3): Vector3 {
  return matrix.map(([a, b, c]) => a * x + b * y + c * z) as Vector3;
}

function transposeMatrix(matrix: Matrix): Matrix {
  return [0, 1, 2].map((column) => matrix.map((row) => row[column]) as Vector3);
}

function crossMultiply([a, b, c]: Vector3, [x, y, z]: Vector3): Vector3 {
  return [b * z - c * y, c * x - a * z, a * y - b * x];
}

function invertMatrix(matrix: Matrix): Matrix {
  const [first, second, third] = matrix as [Vector3, Vector3, Vector3];
  const columns = [crossMultiply(second, third), crossMultiply(third, first), crossMultiply(first, second)];
  const [determinant] = applyMatrix(columns, first);
  return transposeMatrix(columns).map((row) => row.map((value) => value / determinant) as Vector3);
}
