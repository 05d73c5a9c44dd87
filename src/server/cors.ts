// CORS and shared-cache headers. By default, `createResponse` allows neither cross-origin use nor shared caching.
import { createResponse, type RequestContext } from "./http.ts";

const EXPOSED_HEADERS =
  "ETag, Retry-After, Server-Timing, X-Thumbnail-Cache, X-Thumbnail-Format, Accept-Ranges, Content-Range, Content-Disposition";
/** Without a `v` parameter, this is how long a CDN may serve a file that has changed or been denied. */
const UNVERSIONED_MAX_AGE_SECONDS = 300;
const VERSIONED_MAX_AGE_SECONDS = 365 * 86_400;

/** Exposes `response` to the `origin` that `guard.ts` allowed, or to all origins if its URL is signed. */
export function applyCorsHeaders({ origin, signedUntil, query }: RequestContext, response: Response): void {
  if (!origin) return;
  const { headers } = response;
  headers.set("access-control-allow-origin", origin);
  headers.set("access-control-expose-headers", EXPOSED_HEADERS);
  headers.set("cross-origin-resource-policy", "cross-origin");
  if (origin !== "*") {
    headers.set("access-control-allow-credentials", "true");
    headers.append("vary", "Origin");
  } else if (signedUntil && headers.get("cache-control") !== "no-store") {
    headers.delete("vary");
    headers.set("cache-control", buildPublicCacheControl(signedUntil, Boolean(query.get("v"))));
  }
}

/** Returns the response to a CORS preflight, or `undefined` for any other request. */
export function createPreflightResponse({ origin, raw, getHeader }: RequestContext): Response | undefined {
  if (!origin || raw.method !== "OPTIONS") return undefined;
  return createResponse(null, 204, {
    "access-control-allow-methods": origin === "*" ? "GET, HEAD" : "GET, HEAD, POST",
    // A wildcard would cover neither Authorization nor a request with cookies.
    "access-control-allow-headers": getHeader("access-control-request-headers") ?? "",
    "access-control-max-age": "7200",
    "cache-control": "no-store",
  });
}

function buildPublicCacheControl(expiresAt: number, isVersioned: boolean): string {
  const remainingSeconds = Math.max(0, Math.floor((expiresAt - Date.now()) / 1000));
  const maxAgeSeconds = isVersioned ? VERSIONED_MAX_AGE_SECONDS : UNVERSIONED_MAX_AGE_SECONDS;
  const seconds = Math.min(remainingSeconds, maxAgeSeconds);
  // Without must-revalidate, a cache may serve a stale copy while the origin is down.
  return `public, max-age=${seconds}, must-revalidate${isVersioned ? ", immutable" : ""}`;
}
