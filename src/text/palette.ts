import type { Theme } from "../common/image-spec.ts";

const light = {
  background: 0xffffff,
  /** The background of code and of alternate rows. */
  shaded: 0xf5f6f8,
  /** The background of a header row. */
  headerRow: 0xe8ecf2,
  /** Borders and horizontal rules. */
  rule: 0xd3d9e0,
  /** The default text color. */
  ink: 0x1e232a,
  muted: 0x68727e,
  red: 0xc62a36,
  green: 0x17783a,
  yellow: 0xa35a00,
  blue: 0x0b5cc4,
  purple: 0x7d3fd0,
  cyan: 0x0a7482,
};

const dark: typeof light = {
  background: 0x181b20,
  shaded: 0x20242b,
  headerRow: 0x2c323c,
  rule: 0x3c444f,
  ink: 0xe3e8ee,
  muted: 0x929ca8,
  red: 0xff8580,
  green: 0x84dc92,
  yellow: 0xf0b862,
  blue: 0x7ab8ff,
  purple: 0xcda6ff,
  cyan: 0x66d3de,
};

export type Palette = typeof light;
export type ColorName = keyof Palette;

export const palettes: Record<Theme, Palette> = { light, dark };

export function toHexColor(color: number): string {
  return `#${color.toString(16).padStart(6, "0")}`;
}
