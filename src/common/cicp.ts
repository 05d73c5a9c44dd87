/** An image's color description, in the code points of ITU-T H.273 (also called CICP and nclx). */
export interface Cicp {
  primaries: number;
  transfer: number;
  matrix: number;
  fullRange: boolean;
}

export const UNSPECIFIED = 2;
