import type { Picture } from "./api.ts";

/** `sheet` and `fold` form the file icon; `back` and `front` form the directory icon. */
const ICON_PATHS = {
  sheet: "M17 5h22l14 14v35a5 5 0 0 1-5 5H17a5 5 0 0 1-5-5V10a5 5 0 0 1 5-5z",
  fold: "M39 5l14 14h-9a5 5 0 0 1-5-5z",
  back: "M4 15a5 5 0 0 1 5-5h14l6 6h26a5 5 0 0 1 5 5v14H4z",
  front: "M4 26a5 5 0 0 1 5-5h46a5 5 0 0 1 5 5v23a5 5 0 0 1-5 5H9a5 5 0 0 1-5-5z",
};

/** In CSS pixels, until the image has loaded. */
const PREVIEW_PLACEHOLDER_WIDTH = 1920;

export interface DisplayOptions {
  fadeIn?: boolean;
  isDraft?: boolean;
  /** The image, if the page's policy blocks it in an `<img>`. */
  canvas?: HTMLCanvasElement;
}

/** The element's shadow tree and its `state` and `format` attributes. Owns the image's object URL. */
export class ThumbnailView {
  readonly #host: HTMLElement;
  /** The container of the image. */
  readonly frame = createPart("div", "frame");
  readonly #image = createPart("img", "picture");
  readonly #reason = createPart("span", "reason");
  readonly #extension = createSvgElement("text", { x: "32.5", y: "47" });
  readonly #icon = createSvgElement("svg", { part: "icon", viewBox: "0 0 64 64", role: "img" });
  #blob?: Blob;
  #canvas?: HTMLCanvasElement;
  /** From the `width` and `height` attributes. An absent dimension is 0 or NaN. */
  #box = { width: 0, height: 0 };
  #isPreview = false;
  #boxSheet?: CSSStyleSheet;
  #focusListeners?: AbortController;

  constructor(host: HTMLElement) {
    this.#host = host;
    const paths = Object.entries(ICON_PATHS).map(([name, d]) => createSvgElement("path", { class: name, d }));
    this.#icon.append(...paths, this.#extension);
    this.#image.draggable = false;
    this.#image.onload = () => this.#applyBox();
    this.frame.append(this.#icon);
    const root = host.attachShadow({ mode: "open" });
    root.adoptedStyleSheets = [getStyleSheet()];
    root.append(this.frame);
  }

  setLabel(path: string, isDirectory: boolean, alt: string | null): void {
    const name = path.slice(path.lastIndexOf("/") + 1);
    const extension = isDirectory ? undefined : /.\.([a-z\d]{1,5})$/i.exec(name)?.[1];
    this.#extension.textContent = extension?.toUpperCase() ?? "";
    this.#image.alt = alt ?? name;
    this.#icon.ariaLabel = this.#image.alt;
    this.#icon.ariaHidden = String(alt === "");
    this.#updateCanvasLabel();
  }

  resize(width: number, height: number, isPreview: boolean): void {
    this.#box = { width, height };
    this.#isPreview = isPreview;
    this.#applyBox();
  }

  showIcon(): void {
    this.#setBlob(undefined);
    this.hideImage();
  }

  /** Shows the icon but retains the object URL, in case the server confirms the same image. */
  hideImage(): void {
    if (this.frame.lastChild === this.#icon && this.#host.hasAttribute("state")) return;
    this.#resetState("idle");
    this.frame.replaceChildren(this.#icon);
  }

  showImage({ blob, format }: Picture, { fadeIn = true, isDraft = false, canvas }: DisplayOptions): void {
    this.#resetState(isDraft ? "draft" : "ready");
    this.#host.setAttribute("format", format);
    if (canvas) {
      this.#canvas = Object.assign(canvas, { part: "picture", role: "img" });
      this.#updateCanvasLabel();
      this.#applyBox();
    } else this.#setBlob(blob);
    const imageElement = canvas ?? this.#image;
    if (imageElement.isConnected) return;
    imageElement.classList.toggle("fade", fadeIn && this.#icon.isConnected);
    this.frame.replaceChildren(imageElement);
  }

  showError(reason: string): void {
    this.#resetState("failed");
    this.#setBlob(undefined);
    this.#reason.textContent = reason;
    this.frame.replaceChildren(this.#icon, this.#reason);
    // Inside a link or button, that control's focus shows the reason, which avoids a second tab stop.
    const control = this.#host.closest("a[href], button, [tabindex]");
    if (!control) this.frame.tabIndex = 0;
    const focusable = control ?? this.frame;
    const toggleReason = () => this.#reason.classList.toggle("visible", focusable.matches(":focus"));
    this.#focusListeners = new AbortController();
    for (const type of ["focus", "blur"])
      focusable.addEventListener(type, toggleReason, this.#focusListeners);
    toggleReason();
  }

  #updateCanvasLabel(): void {
    const { ariaLabel, ariaHidden } = this.#icon;
    if (this.#canvas) Object.assign(this.#canvas, { ariaLabel, ariaHidden });
  }

  /** Sizes the element as the same attributes size an `<img>`. The page's own rules override a `:host` rule. */
  #applyBox(): void {
    const { width, height } = this.#box;
    if (!width && !height && !this.#isPreview && !this.#boxSheet) return;
    if (!this.#boxSheet) {
      this.#boxSheet = new CSSStyleSheet();
      this.#host.shadowRoot?.adoptedStyleSheets.push(this.#boxSheet);
    }
    const natural = this.#canvas ?? { width: this.#image.naturalWidth, height: this.#image.naturalHeight };
    const intrinsicSize = width && height ? this.#box : natural;
    const ratio = intrinsicSize.width / intrinsicSize.height || 3 / 2;
    const fixedSize = `width: ${width || height * ratio}px`;
    // A preview has its image's size, within the viewport's height and the container's width.
    const previewSize = `width: min(${natural.width || PREVIEW_PLACEHOLDER_WIDTH}px, ${100 * ratio}vh); max-width: 100%`;
    const size = width || height ? fixedSize : this.#isPreview && previewSize;
    this.#boxSheet.replaceSync(size ? `:host { ${size}; aspect-ratio: ${ratio} }` : "");
  }

  #resetState(state: string): void {
    this.#canvas = undefined;
    this.#host.setAttribute("state", state);
    this.#host.removeAttribute("format");
    this.#focusListeners?.abort();
    this.frame.removeAttribute("tabindex");
  }

  #setBlob(blob: Blob | undefined): void {
    if (blob === this.#blob) return;
    this.#blob = blob;
    if (this.#image.src) URL.revokeObjectURL(this.#image.src);
    // An <img> keeps painting its old image until the new one has loaded, unless its source is removed.
    if (!blob || !this.#image.isConnected) this.#image.removeAttribute("src");
    if (blob) this.#image.src = URL.createObjectURL(blob);
  }
}

function createPart<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, name: string) {
  const element = document.createElement(tag);
  element.setAttribute("part", name);
  return element;
}

function createSvgElement(tag: string, attributes: Record<string, string>): SVGElement {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

let sheet: CSSStyleSheet | undefined;

/** One sheet for all elements. Unlike a style tag, it needs no `unsafe-inline` in the page's policy. */
function getStyleSheet(): CSSStyleSheet {
  if (!sheet) {
    sheet = new CSSStyleSheet();
    sheet.replaceSync(CSS);
  }
  return sheet;
}

const CSS = `
:host { display: inline-block; position: relative; width: 180px; aspect-ratio: 3 / 2; vertical-align: top }
:host([hidden]) { display: none }
div { position: absolute; inset: 0; display: flex; align-items: center; justify-content: center }
img, canvas { max-width: 100%; max-height: 100% }
svg { height: 62%; max-height: 160px; fill: var(--proofsheet-icon, #7d8799) }
.sheet { opacity: .2 }
.fold { opacity: .5 }
.back { opacity: .6 }
:host([kind=folder]) :is(.sheet, .fold), :host(:not([kind=folder])) :is(.back, .front) { display: none }
text { font: 700 10px system-ui, sans-serif; text-anchor: middle }
span {
  position: absolute; inset: auto 0 0; box-sizing: border-box; max-height: 100%; overflow: hidden;
  padding: 6px 8px; border-radius: 6px; background: #1c2029f0; color: #fff;
  font: 12px/1.35 system-ui, sans-serif; text-align: center; overflow-wrap: anywhere; opacity: 0;
}
:host(:hover) span, .visible { opacity: 1 }
@media (prefers-reduced-motion: no-preference) {
  span { transition: opacity .12s }
  .fade { animation: appear .16s ease-out }
  :host([state=loading]) svg { animation: pulse .9s .4s ease-in-out infinite alternate }
}
@keyframes appear { from { opacity: 0 } }
@keyframes pulse { to { opacity: .45 } }
`;
