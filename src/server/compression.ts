import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { AcceptEncoding } from "@remix-run/headers/accept-encoding";
import { createResponse, type RequestContext } from "./http.ts";

/** A smaller response fits in one packet uncompressed. */
const MIN_COMPRESSED_BYTES = 1400;

/**
 * Responds with text, gzipped if the client accepts gzip. `getGzipped` may return a cached copy.
 * A response from `service.fetch` is never compressed: by the Fetch standard its body is decoded,
 * so a host such as Next.js drops Content-Encoding and compresses the body itself.
 */
export async function respondCompressed(
  request: RequestContext,
  body: string | Buffer,
  headers: Record<string, string>,
  getGzipped: () => Promise<Buffer> = () => compressBody(body),
): Promise<Response> {
  const headersWithVary = { ...headers, vary: "Accept-Encoding" };
  if (!request.node || body.length < MIN_COMPRESSED_BYTES || !acceptsGzip(request))
    return createResponse(body, 200, headersWithVary);
  // A strong ETag must not be shared by two encodings.
  const weakEtag = headers.etag && { etag: `W/${headers.etag}` };
  const gzipHeaders = { ...headersWithVary, ...weakEtag, "content-encoding": "gzip" };
  return createResponse(await getGzipped(), 200, gzipHeaders);
}

/** `AcceptEncoding.accepts` would let `*` override `gzip;q=0`. */
function acceptsGzip(request: RequestContext): boolean {
  const header = request.getHeader("accept-encoding");
  return header !== undefined && (AcceptEncoding.from(header).get("gzip") ?? 0) > 0;
}

export function respondWithCompressedJson(request: RequestContext, value: unknown): Promise<Response> {
  const headers = { "content-type": "application/json", "cache-control": "no-store" };
  return respondCompressed(request, JSON.stringify(value), headers);
}

/** Uses a low level, since a listing is compressed for each request. */
export function compressBody(body: string | Buffer): Promise<Buffer> {
  return promisify(gzip)(body, { level: 4 });
}
