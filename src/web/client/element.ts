import { selectCardDpr } from "../../common/card-sizes.ts";
import { buildRoute, IMAGE_OPTIONS, type Picture, type PictureRequest, ThumbnailError } from "./api.ts";
import { canShowBlobs, drawCanvasIfBlocked } from "./canvas.ts";
import { sharedLoader, type ThumbnailLoader } from "./loader.ts";
import { type DisplayOptions, ThumbnailView } from "./view.ts";
import { watchSize, watchVisibility } from "./watch.ts";

/** Server-side rendering has no HTMLElement, and must still be able to import this module. */
const Base = globalThis.HTMLElement ?? class {};
const prefersDark = globalThis.matchMedia?.("(prefers-color-scheme: dark)");
const TEXT_ATTRIBUTES = ["path", "version", "kind", "alt", "theme", "dpr", "session", ...IMAGE_OPTIONS];

/** An attribute always reads back as a string. */
type Numeric = string | number | null;

/** `<proofsheet-thumbnail path="…">`: shows a file's icon, then its thumbnail once it is visible. */
export class ThumbnailElement extends Base {
  static readonly observedAttributes = [...TEXT_ATTRIBUTES, "preview", "base-url"];

  static {
    for (const name of TEXT_ATTRIBUTES) defineReflectedAttribute(ThumbnailElement.prototype, name);
  }

  declare path: string | null;
  declare version: string | null;
  declare kind: "file" | "folder" | null;
  declare alt: string | null;
  declare theme: "light" | "dark" | null;
  declare dpr: Numeric;
  declare width: Numeric;
  declare height: Numeric;
  declare fit: PictureRequest["fit"] | null;
  declare position: PictureRequest["position"] | null;
  declare type: PictureRequest["type"] | null;
  declare quality: Numeric;
  declare background: string | null;
  declare page: Numeric;
  declare time: Numeric;
  declare crop: string | null;
  declare session: string | null;

  readonly #view = new ThumbnailView(this);
  #customLoader?: ThumbnailLoader;
  #mountedLoader?: ThumbnailLoader;
  #mountController?: AbortController;
  #loadController?: AbortController;
  #isVisible = false;
  /** The DPR step for the largest size that the element has had. Shrinking retains the image. */
  #cardDpr = 1;
  #previewWasBoolean = false;
  #updateScheduled = false;
  /** The request that is displayed or loading, and whether it has settled. */
  #current = { fileKey: "", key: "", isSettled: false };
  #error?: ThumbnailError;

  constructor() {
    super();
    // A property set before the element was defined hides its accessor, so it is set again.
    for (const name of [...TEXT_ATTRIBUTES, "preview", "loader"]) {
      const descriptor = Object.getOwnPropertyDescriptor(this, name);
      if (descriptor && Reflect.deleteProperty(this, name)) Reflect.set(this, name, descriptor.value);
    }
  }

  /** React 18 writes `preview={false}` as the text "false". */
  get preview(): boolean {
    return (this.getAttribute("preview") ?? "false") !== "false";
  }

  /** Frameworks pass a valueless attribute as an empty string, which is also how Preact unsets a `true`. */
  set preview(value: boolean | string | null | undefined) {
    if (value === "" ? this.#previewWasBoolean : !value) this.removeAttribute("preview");
    else this.setAttribute("preview", value === "false" ? value : "");
    this.#previewWasBoolean = typeof value === "boolean";
  }

  get loader(): ThumbnailLoader {
    return this.#customLoader || sharedLoader(this.getAttribute("base-url") ?? "/");
  }

  set loader(loader: ThumbnailLoader | undefined) {
    this.#customLoader = loader;
    this.#scheduleUpdate();
  }

  /** The error of the last load, if it failed. */
  get error(): ThumbnailError | undefined {
    return this.#error;
  }

  /** Revalidates the displayed image or error with the server, and keeps it displayed meanwhile. */
  revalidate(): void {
    if (!this.#isVisible || !this.#current.isSettled) return;
    this.loader.forget(this.#buildRequest());
    this.#current.isSettled = false;
    this.#scheduleUpdate();
  }

  connectedCallback(): void {
    this.#scheduleUpdate();
  }

  disconnectedCallback(): void {
    // Even an element that is immediately reinserted may now belong to another user's view.
    if (!this.session) {
      this.#cancelLoad();
      this.#error = undefined;
      this.#current.isSettled = false;
      this.#view.hideImage();
    }
    this.#scheduleUpdate();
  }

  /** Defining this makes `moveBefore()` retain the image. */
  connectedMoveCallback(): void {}

  attributeChangedCallback(): void {
    this.#scheduleUpdate();
  }

  /** Batches updates, since frameworks set attributes one by one and move an element by removing it first. */
  readonly #scheduleUpdate = (): void => {
    if (this.#updateScheduled) return;
    this.#updateScheduled = true;
    queueMicrotask(() => {
      this.#updateScheduled = false;
      if (this.isConnected) this.#applyUpdate();
      else this.#unmountLoader();
    });
  };

  #applyUpdate(): void {
    const { loader } = this;
    if (loader !== this.#mountedLoader) this.#mountLoader(loader);
    const request = this.#buildRequest();
    const fileKey = JSON.stringify([request.path, request.session]);
    const key = `${loader.generation} ${buildRoute(request)} ${fileKey}`;
    if (key !== this.#current.key) {
      this.#cancelLoad();
      // An older image of the same file, in the same session, stays until the new one has loaded.
      if (fileKey !== this.#current.fileKey || this.#error) this.#clearImage();
      this.#current = { fileKey, key, isSettled: false };
    }
    this.#view.setLabel(request.path, this.kind === "folder", this.alt);
    this.#view.resize(Number(this.width), Number(this.height), this.preview);
    if (this.#current.isSettled || !request.path) return;
    const cached = loader.recall(request);
    if (cached && (canShowBlobs || cached instanceof ThumbnailError))
      this.#showOutcome(cached, { fadeIn: false });
    else if (!this.#isVisible) {
      this.#cancelLoad();
      // Off-screen elements are not revalidated, so an outdated image must not scroll back into view.
      this.#clearImage();
    } else if (!this.#loadController) void this.#loadImage(loader, request);
  }

  #buildRequest(): PictureRequest {
    const { theme } = this;
    const hasExplicitBox = this.width || this.height || this.preview;
    const options = IMAGE_OPTIONS.filter((name) => this[name]).map((name) => [name, this[name]]);
    return {
      ...Object.fromEntries(options),
      path: this.path ?? "",
      version: this.version ?? undefined,
      theme: theme === "dark" || (theme !== "light" && prefersDark.matches) ? "dark" : "light",
      dpr: Number(this.dpr || (hasExplicitBox ? (devicePixelRatio > 1 ? 2 : 1) : this.#cardDpr)),
      preview: this.preview,
      session: this.session ?? undefined,
    };
  }

  async #loadImage(loader: ThumbnailLoader, request: PictureRequest): Promise<void> {
    this.#loadController = new AbortController();
    const { signal } = this.#loadController;
    if (this.getAttribute("state") === "idle") this.setAttribute("state", "loading");
    const showDraft = async (draft: Picture) => {
      const canvas = await drawCanvasIfBlocked(draft.blob);
      if (!signal.aborted) this.#view.showImage(draft, { isDraft: true, canvas });
    };
    // A displayed image is never replaced by a draft, and a draft that cannot be displayed is not an error.
    const isBlank = this.getAttribute("state") === "loading";
    const onDraft = isBlank ? (draft: Picture) => void showDraft(draft).catch(() => {}) : undefined;
    const [outcome, canvas] = await loader
      .load(request, { signal, onDraft })
      .then(async (image) => [image, await drawCanvasIfBlocked(image.blob)] as const)
      .catch((error: ThumbnailError) => [error] as const);
    if (!signal.aborted) this.#showOutcome(outcome, { canvas });
  }

  #showOutcome(outcome: Picture | ThumbnailError, displayOptions: DisplayOptions): void {
    this.#cancelLoad();
    this.#current.isSettled = true;
    this.#error = outcome instanceof ThumbnailError ? outcome : undefined;
    if (outcome instanceof ThumbnailError) this.#view.showError(outcome.message);
    else this.#view.showImage(outcome, displayOptions);
    const type = this.#error ? "thumbnail-error" : "thumbnail-load";
    this.dispatchEvent(new CustomEvent(type, { detail: outcome, bubbles: true, composed: true }));
  }

  #mountLoader(loader: ThumbnailLoader): void {
    this.#unmountLoader();
    this.#mountedLoader = loader;
    this.#mountController = new AbortController();
    const { signal } = this.#mountController;
    const invalidate = () => {
      if (!this.#error || this.#error.code === "unreachable") this.#current.isSettled = false;
      this.#scheduleUpdate();
    };
    // The back/forward cache may restore the page for another user.
    const handlePageHide = ({ persisted }: PageTransitionEvent) => {
      if (!persisted) return;
      this.#unmountLoader();
      addEventListener("pageshow", this.#scheduleUpdate, { once: true });
    };
    const setVisible = ({ isIntersecting }: IntersectionObserverEntry) => {
      this.#isVisible = isIntersecting;
      this.#scheduleUpdate();
    };
    const handleResize = ({ contentRect }: ResizeObserverEntry) => {
      const dpr = selectCardDpr(contentRect, devicePixelRatio);
      if (dpr <= this.#cardDpr) return;
      this.#cardDpr = dpr;
      this.#scheduleUpdate();
    };
    loader.addEventListener("change", invalidate, { signal });
    addEventListener("pagehide", handlePageHide, { signal });
    prefersDark.addEventListener("change", this.#scheduleUpdate, { signal });
    // Sizes are reported before visibility, so the first request already has the correct DPR step.
    watchSize(this.#view.frame, handleResize, signal);
    watchVisibility(this, setVisible, signal);
  }

  #unmountLoader(): void {
    this.#cancelLoad();
    this.#clearImage();
    this.#mountController?.abort();
    this.#mountedLoader = undefined;
    this.#isVisible = false;
    this.#current = { fileKey: "", key: "", isSettled: false };
  }

  #cancelLoad(): void {
    this.#loadController?.abort();
    this.#loadController = undefined;
    if (this.getAttribute("state") === "loading") this.setAttribute("state", "idle");
  }

  #clearImage(): void {
    this.#error = undefined;
    this.#view.showIcon();
  }
}

function defineReflectedAttribute(prototype: HTMLElement, name: string): void {
  Object.defineProperty(prototype, name, {
    get(this: HTMLElement) {
      return this.getAttribute(name);
    },
    set(this: HTMLElement, value: unknown) {
      if (value === null || value === undefined) this.removeAttribute(name);
      else this.setAttribute(name, String(value));
    },
  });
}
