import { CARD_DPRS } from "../../common/card-sizes.ts";
import type { PictureRequest as BaseImageRequest } from "../../common/image-spec.ts";

/** The options that are passed to the server unchanged, and that it validates. */
export const IMAGE_OPTIONS = [
  "width",
  "height",
  "fit",
  "position",
  "type",
  "quality",
  "background",
  "page",
  "time",
  "crop",
] as const;

export interface PictureRequest extends BaseImageRequest {
  /** Relative to the served directory. */
  path: string;
  /** Any text that changes when the file does, such as a listing entry's `version`. */
  version?: string;
  /**
   * Any text that changes whenever the user may have changed. Responses are reused within a session without a request.
   * Without one, every load is revalidated. It is never sent.
   */
  session?: string;
}

export interface Picture {
  blob: Blob;
  /** The format that the server detected, such as `folder` or `video`. */
  format: string;
}

/** Returns the request's URL, relative to the server's base. It is also the image's cache key. */
export function buildRoute(request: PictureRequest): string {
  const { path, version, theme, dpr = 1, preview, width, height } = request;
  const query = new URLSearchParams({ path, theme: theme ?? "light" });
  for (const name of IMAGE_OPTIONS) if (request[name] !== undefined) query.set(name, `${request[name]}`);
  // A preview's default box is the same at every density.
  if (dpr !== 1 && (!preview || width || height)) query.set("dpr", `${dpr}`);
  if (version) query.set("v", version);
  return `api/${preview ? "preview" : "thumbnail"}?${query}`;
}

/**
 * Returns the key for caching an error. A file that cannot be rendered fails in either theme, and in the default box at
 * any card's density.
 */
export function getFailureKey(request: PictureRequest): string {
  const { dpr, width, height } = request;
  const isCardRequest = !width && !height && CARD_DPRS.some((step) => step === dpr);
  return buildRoute({ ...request, theme: undefined, dpr: isCardRequest ? 1 : dpr });
}

/**
 * A failure to load a thumbnail. `code` is the server's error code, or `unreachable` (no response), `busy` (the retry
 * budget ran out) or `bad-response` (the response is not from proofsheet).
 */
export class ThumbnailError extends Error {
  override readonly name = "ThumbnailError";
  readonly code: string;
  /** With `converter-missing`: the command that installs it. */
  readonly install?: string;

  constructor(code: string, message: string, install?: string) {
    super(message);
    this.code = code;
    this.install = install;
  }

  static unreachable(): ThumbnailError {
    return new ThumbnailError("unreachable", "The server cannot be reached.");
  }

  static async fromResponse(response: Response): Promise<ThumbnailError> {
    const body = await response.json().catch(() => undefined);
    if (typeof body?.code === "string" && typeof body.message === "string") {
      return new ThumbnailError(body.code, body.message, body.install);
    }
    // A proxy returns these statuses when its upstream server is down.
    if (response.status >= 502 && response.status <= 504) return ThumbnailError.unreachable();
    return new ThumbnailError("bad-response", `Unexpected server response (status ${response.status}).`);
  }
}
