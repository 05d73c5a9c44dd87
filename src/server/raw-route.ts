import { posix } from "node:path";
import { Range } from "@remix-run/headers/range";
import { encodeExtended } from "content-disposition";
import type { Source } from "../common/source.ts";
import { KiB } from "../common/units.ts";
import { sniffMimeType } from "../formats/detect.ts";
import { isText } from "../formats/is-text.ts";
import { getTypeByExtension } from "../formats/table.ts";
import { lookUpAuthorized } from "../storage/access.ts";
import type { FileTree } from "../storage/file-tree.ts";
import { detectCharset } from "./charset.ts";
import { Downloads } from "./downloads.ts";
import { createJsonResponse, createResponse, getPathParam, type RequestContext, type Route } from "./http.ts";
import { evaluatePreconditions, getValidators, matchesIfRange, type Validators } from "./preconditions.ts";

// However a browser interprets the file, it gets no scripts, no origin and no subresources.
const SANDBOX_CSP =
  "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'";
// The browser's player requests the URL again, which the server rejects from an opaque origin. Scripts stay disabled.
const MEDIA_CSP =
  "sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'; media-src 'self'; frame-ancestors 'self'";

/** `/api/raw`: the file's bytes, with range support. */
export function createRawRoute(storage: FileTree, onError: (error: unknown) => void): Route {
  const downloads = new Downloads(onError);
  return async (request) => {
    const source = await lookUpAuthorized(request.isPathAllowed, getPathParam(request), (path) =>
      storage.openFile(path),
    );
    let body: BodyInit | Buffer | null = null;
    try {
      const validators = getValidators(source);
      const { etag, lastModified } = validators;
      const preconditionStatus = evaluatePreconditions(request, validators);
      if (preconditionStatus === 304) return createResponse(null, 304, { etag });
      if (preconditionStatus === 412) {
        const message = "The file does not satisfy the request's If-Match or If-Unmodified-Since header.";
        return createJsonResponse({ code: "bad-request", message }, 412, { etag });
      }
      const requestedRange = parseRange(request, validators);
      const [range] = requestedRange?.normalize(source.size) ?? [];
      if (requestedRange && !range) {
        const error = { code: "bad-request", message: `Range is outside the file's ${source.size} bytes.` };
        return createJsonResponse(error, 416, { "content-range": `bytes */${source.size}` });
      }
      const [start, end] = range ? [range.start, range.end + 1] : [0, source.size];
      const type = await detectSafeMimeType(source);
      const isAttachment = request.query.get("download") === "1" || type === undefined;
      const headers = {
        "content-type": type ?? "application/octet-stream",
        "content-length": `${end - start}`,
        "content-disposition": `${isAttachment ? "attachment" : "inline"}; ${formatFilenameParameters(source.path)}`,
        "content-security-policy": /^(audio|video)\//.test(type ?? "") ? MEDIA_CSP : SANDBOX_CSP,
        "accept-ranges": "bytes",
        etag,
        // Within its own second, a date could also describe the next version of the file.
        ...(lastModified &&
          Date.now() >= lastModified + 1000 && { "last-modified": new Date(lastModified).toUTCString() }),
        ...(range && { "content-range": `bytes ${start}-${end - 1}/${source.size}` }),
      };
      if (request.raw.method !== "HEAD") body = await downloads.createBody(request, source, start, end);
      return createResponse(body, range ? 206 : 200, headers);
    } finally {
      if (!body) source.close();
    }
  };
}

/**
 * Returns the Range header if it has a single range and If-Range matches `etag`. Otherwise the complete file is sent,
 * as HTTP allows.
 */
function parseRange(request: RequestContext, validators: Validators): Range | undefined {
  const header = request.getHeader("range");
  if (!header) return undefined;
  const range = Range.from(header);
  const isCurrent = matchesIfRange(request, validators);
  return isCurrent && range.unit === "bytes" && range.ranges.length === 1 ? range : undefined;
}

/** curl reads only `filename`, which must be ASCII without escapes (RFC 6266, appendix D). Browsers prefer `filename*`. */
function formatFilenameParameters(path: string): string {
  const name = posix.basename(path);
  const asciiName = name
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .replace(/[^ -~]|["\\]|%(?=[\da-f]{2})/giu, "_");
  return `filename="${asciiName}"; filename*=${encodeExtended(name)}`;
}

/** Returns only types that a browser displays without executing them. HTML and scripts are plain text. */
async function detectSafeMimeType(source: Source): Promise<string | undefined> {
  const head = await source.read(0, 8 * KiB);
  if (head.subarray(0, 5).toString("latin1") === "%PDF-") return "application/pdf";
  const mimeByName = getTypeByExtension(source.path)?.mime;
  if (isText(head))
    return mimeByName === "image/svg+xml" ? mimeByName : `text/plain; charset=${await detectCharset(source)}`;
  const mime = await sniffMimeType(source);
  return mime && /^(image|audio|video)\//.test(mime) ? mime : undefined;
}
