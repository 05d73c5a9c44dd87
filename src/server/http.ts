// Helpers for reading a request and building a response.

import { hash } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { IfNoneMatch } from "@remix-run/headers/if-none-match";
import { httpStatusByCode, type ProofsheetError } from "../common/errors.ts";
import { createParameterError, createUnknownNameError } from "../common/parameter-error.ts";
import type { PipelineRequest } from "../service/request.ts";
import type { PathAuthorizer } from "../storage/access.ts";

/** Node's request and response, for a request that came through `listener`. */
export interface NodeExchange {
  incoming: IncomingMessage;
  outgoing: ServerResponse;
}

export type Handler = (request: Request, node?: NodeExchange) => Promise<Response>;

export type Route = (request: RequestContext) => Response | Promise<Response>;

/** Authenticates a request. Returns a response if it handles the request itself, and throws to reject it. */
export type Guard = (request: RequestContext) => Response | undefined | Promise<undefined>;

/** A parsed request, as routes receive it. */
export interface RequestContext {
  raw: Request;
  node?: NodeExchange;
  /** The URL's path without the service's base path. */
  route: string;
  /** Whether the URL was under the path that the token's cookie is scoped to. */
  isUnderCookiePath?: boolean;
  /**
   * For the page at a URL without a trailing slash, such as `/files`: the relative path to its directory, such as
   * `files/`.
   */
  pageDirectory?: string;
  /** The cross-origin site that may read the response, or `*` for all. */
  origin?: string;
  /** For a signed URL: its expiry, in ms since the epoch. */
  signedUntil?: number;
  query: URLSearchParams;
  getHeader(name: string): string | undefined;
  /** The `authorize` hook, bound to this request. */
  isPathAllowed?: PathAuthorizer;
  /** Whether a web page may load other files for this request. */
  assets?: boolean;
}

/**
 * Gives `request` Node's current `headers`. @hono/node-server reads `rawHeaders`, which middleware does not update.
 */
export function withNodeHeaders({ headers }: IncomingMessage, request: Request): Request {
  const value = new Headers();
  for (const [name, headerValue] of Object.entries(headers)) {
    if (headerValue === undefined || headerValue === null || name.startsWith(":")) continue;
    // Middleware may set any text, but Headers accepts only valid HTTP characters.
    const text = [headerValue].flat().join(", ");
    value.set(name, text.replace(/[^\t -\xff]/gu, encodeURIComponent));
  }
  return Object.defineProperty(request, "headers", { value });
}

/** The longest that a request may wait for its image, or for a queue slot. */
export const MAX_WAIT_MS = 30_000;

/** Returns the pipeline request for `path`. It waits up to `MAX_WAIT_MS` for queue capacity, and then for its job. */
export function createPipelineRequest(
  request: RequestContext,
  path = getPathParam(request),
): PipelineRequest {
  return {
    path,
    isPathAllowed: request.isPathAllowed,
    assets: request.assets,
    capacityDeadline: performance.now() + MAX_WAIT_MS,
    getSignal: () => request.raw.signal,
    getClientId: () => getClientId(request),
    refresh: request.query.get("refresh") === "1",
  };
}

/** These distinguish clients that share an address, as behind a proxy or on loopback. */
const CLIENT_HEADERS = ["x-forwarded-for", "x-real-ip", "forwarded", "authorization", "cookie", "user-agent"];

/** Returns the client ID for round-robin scheduling. A client can forge it, so it must never decide access. */
export function getClientId({ node, getHeader }: RequestContext): string {
  return hash("sha256", [node?.incoming.socket?.remoteAddress, ...CLIENT_HEADERS.map(getHeader)].join("\n"));
}

/** Parameters that every route accepts. `v` is the caller's cache buster. */
const COMMON_PARAMETERS = ["token", "v"];

/** Wraps `route` so that it rejects any query parameter outside `allowedNames` and `COMMON_PARAMETERS`. */
export function withAllowedQueryParams(allowedNames: string[], route: Route): Route {
  const acceptedNames = new Set([...allowedNames, ...COMMON_PARAMETERS]);
  return (request) => {
    for (const name of request.query.keys()) {
      if (!acceptedNames.has(name)) throw createUnknownNameError("parameter", name);
    }
    return route(request);
  };
}

/** A reverse proxy may have checked the first of two values, while a route would use the last. */
export function assertNoDuplicateParams({ query }: RequestContext): void {
  if (query.size < 2) return;
  const seen = new Set<string>();
  for (const name of query.keys()) {
    if (seen.has(name) && name !== "v")
      throw createParameterError(JSON.stringify(name), "one value", query.getAll(name));
    seen.add(name);
  }
}

export function getPathParam({ query }: RequestContext, fallback?: string): string {
  const path = query.get("path") || fallback;
  if (path === undefined)
    throw createParameterError("path", "a non-empty path", query.get("path") ?? undefined);
  return path;
}

/** Parses the integer parameter `name`. If it is absent, the request header `header` is used. */
export function getIntegerParam(
  request: RequestContext,
  name: string,
  min: number,
  max: number,
  header?: string,
): number | undefined {
  const text = request.query.get(name) ?? (header ? request.getHeader(header) : undefined);
  if (text === undefined) return undefined;
  if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  throw createParameterError(name, `an integer from ${min} to ${max}`, text);
}

/** Compares weakly. `*` never matches, because the pipeline also calls this for intermediate results, such as tiles. */
export function hasEtag(request: RequestContext, etag: string): boolean {
  const header = request.getHeader("if-none-match");
  if (!header) return false;
  const tags = IfNoneMatch.from(header);
  return tags.has(etag) || tags.has(`W/${etag}`);
}

/**
 * Unless `applyCorsHeaders` overrides it, a response must be revalidated, so that a later deny takes effect, and no
 * other origin may load it.
 */
export function createResponse(
  body: BodyInit | Uint8Array | null,
  status: number,
  headers: Record<string, string>,
): Response {
  headers["cache-control"] ??= "private, no-cache";
  // Back navigation skips revalidation, so the HTTP cache would serve one user's image to the next.
  headers.vary = headers.vary ? `Cookie, Authorization, ${headers.vary}` : "Cookie, Authorization";
  headers["cross-origin-resource-policy"] = "same-origin";
  headers["x-content-type-options"] = "nosniff";
  return new Response(body as BodyInit | null, { status, headers });
}

/** Headers for a streamed response. Without them, proxies and compression middleware buffer it. */
export const STREAMING_HEADERS = { "cache-control": "no-store, no-transform", "x-accel-buffering": "no" };

export function createJsonResponse(
  value: unknown,
  status = 200,
  headers: Record<string, string> = {},
): Response {
  return createResponse(JSON.stringify(value), status, {
    "content-type": "application/json",
    "cache-control": "no-store",
    ...headers,
  });
}

export function createErrorResponse(error: ProofsheetError): Response {
  const headers: Record<string, string> = {};
  if (error.code === "busy") headers["retry-after"] = "1";
  if (error.code === "unauthorized") headers["www-authenticate"] = "Bearer";
  return createJsonResponse(error, httpStatusByCode[error.code], headers);
}
