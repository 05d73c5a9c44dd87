import styleToJs from "style-to-js";
import type { Asset } from "./asset.ts";
import { buildImgAttributes, type ImgOptions } from "./html.ts";

/** The attributes of an `<img>`, with React's prop names. */
export interface ImgProps {
  alt?: string;
  width?: number;
  height?: number;
  loading?: "lazy" | "eager";
  decoding?: "async" | "sync" | "auto";
  sizes?: string;
  srcSet?: string;
  src?: string;
  style?: Record<string, string>;
  [other: string]: unknown;
}

const CAMEL_CASED = [
  "srcSet",
  "crossOrigin",
  "fetchPriority",
  "referrerPolicy",
  "useMap",
  "tabIndex",
  "itemProp",
];
const REACT_NAMES = new Map([
  ["class", "className"],
  ...CAMEL_CASED.map((name) => [name.toLowerCase(), name] as const),
]);

/**
 * Computes the attributes that `img` renders, to spread onto a framework's `<img>`.
 * @param asset The photo or video.
 * @param options The same options as `img`.
 * @returns The unescaped props.
 * @throws {ProofsheetError} `bad-request` for an unknown option.
 */
export function imgAttributes(asset: Asset, options?: ImgOptions): ImgProps {
  const props = Object.entries(buildImgAttributes(asset, options)).map(([name, value]) => [
    REACT_NAMES.get(name) ?? name,
    name === "style" ? styleToJs(String(value), { reactCompat: true }) : value,
  ]);
  return Object.fromEntries(props);
}
