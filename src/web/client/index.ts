import { ThumbnailElement } from "./element.ts";

export { type Picture, type PictureRequest, ThumbnailError } from "./api.ts";
export { ThumbnailElement } from "./element.ts";
export type { ThumbnailAttributes } from "./jsx.ts";
export { type LoaderOptions, type LoadOptions, sharedLoader, ThumbnailLoader } from "./loader.ts";

declare global {
  interface HTMLElementTagNameMap {
    "proofsheet-thumbnail": ThumbnailElement;
  }
}

if (globalThis.customElements && !customElements.get("proofsheet-thumbnail")) {
  customElements.define("proofsheet-thumbnail", ThumbnailElement);
}
