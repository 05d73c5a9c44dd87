// The element's types for JSX. Neither React nor Preact is imported, since a project may have neither.
import type { Picture, PictureRequest, ThumbnailError } from "./api.ts";
import type { ThumbnailElement } from "./element.ts";
import type { ThumbnailLoader } from "./loader.ts";

type NumericName = "width" | "height" | "quality" | "page" | "time" | "dpr";

export interface ThumbnailAttributes
  extends Omit<PictureRequest, NumericName>,
    Partial<Record<NumericName, number | `${number}`>> {
  "base-url"?: string;
  kind?: "file" | "folder";
  alt?: string;
  /** React 18 does not turn `className` into this on a custom element. */
  class?: string;
  ref?: { current: ThumbnailElement | null } | ((element: ThumbnailElement | null) => void) | null;
  /** React 18 passes neither objects nor listeners, so there this and the two listeners are set through `ref`. */
  loader?: ThumbnailLoader;
  "onthumbnail-load"?: (event: CustomEvent<Picture>) => void;
  "onthumbnail-error"?: (event: CustomEvent<ThumbnailError>) => void;
}

/** Adds what the framework allows on any element, such as `key`, `style` and `onClick`. */
type FrameworkProps<Elements> = Omit<Elements["span" & keyof Elements], keyof ThumbnailAttributes> &
  ThumbnailAttributes;

declare module "react" {
  namespace JSX {
    interface IntrinsicElements {
      "proofsheet-thumbnail": FrameworkProps<this>;
    }
  }
}

declare module "preact" {
  namespace JSX {
    interface IntrinsicElements {
      "proofsheet-thumbnail": FrameworkProps<this>;
    }
  }
}
