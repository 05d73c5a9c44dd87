import { ProofsheetError } from "../common/errors.ts";
import { createPreflightResponse } from "./cors.ts";
import type { Guard, RequestContext } from "./http.ts";
import { createOwnerGuard } from "./owner-guard.ts";
import { normalizeRoute } from "./route-normalization.ts";
import { verifySignature } from "./signature.ts";
import { createTokenGuard } from "./token.ts";

export interface GuardOptions {
  /** Host names accepted besides localhost and loopback addresses. If omitted, any Host is accepted. */
  hosts?: string[];
  token?: string;
  secret?: string;
  allowOrigins: string[];
  /** Whether an `authorize` hook checks unsigned requests. */
  hasAuthorizeHook: boolean;
  /** Without a token, admits only this process's user and root. */
  ownUserOnly?: boolean;
}

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|\[?::1\]?)$/i.test(host);
}

export function createGuard(options: GuardOptions): Guard {
  const { hosts, token, secret, allowOrigins, hasAuthorizeHook, ownUserOnly } = options;
  const hostNames = hosts?.map((name) => name.toLowerCase());
  const tokenGuard = token === undefined ? undefined : createTokenGuard(token);
  const signedOnly = secret !== undefined && !hasAuthorizeHook;
  const checkCaller =
    tokenGuard?.checkToken ?? (signedOnly ? rejectUnsigned : ownUserOnly ? createOwnerGuard() : undefined);
  return (request) => {
    tokenGuard?.stripPrefix(request);
    normalizeRoute(request);
    if (secret !== undefined && request.query.has("signature")) return handleSignedRequest(request, secret);
    if (hostNames) checkHost(request.getHeader("host") ?? "", hostNames);
    if (allowOrigins.length > 0) request.origin = findAllowedOrigin(request, allowOrigins);
    if (!request.origin) checkSite(request);
    // A preflight never carries the token.
    return (
      createPreflightResponse(request) ?? (request.route === "/healthz" ? undefined : checkCaller?.(request))
    );
  };
}

/** A valid signature replaces the host, site and caller checks. */
function handleSignedRequest(request: RequestContext, secret: string): Response | undefined {
  // Any origin may also read the error for a rejected URL.
  request.origin = "*";
  const preflight = createPreflightResponse(request);
  if (preflight) return preflight;
  const { method } = request.raw;
  if (method !== "GET" && method !== "HEAD")
    throw new ProofsheetError("denied", "A signed URL is only for GET and HEAD.");
  request.signedUntil = verifySignature(request.route, request.query, secret);
  return undefined;
}

function rejectUnsigned(): never {
  throw new ProofsheetError("unauthorized", "This server accepts only signed URLs.");
}

/** A plain `<img>` sends no Origin, but a page cannot forge its Referer either. */
function findAllowedOrigin({ getHeader }: RequestContext, allowed: string[]): string | undefined {
  const origin = getHeader("origin");
  return allowed.find((allowedOrigin) =>
    origin ? origin === allowedOrigin : getHeader("referer")?.startsWith(`${allowedOrigin}/`),
  );
}

/** Prevents DNS rebinding: a site that points its name at this machine would be same-origin with our responses. */
function checkHost(header: string, hostNames: string[]): void {
  const host = header.replace(/:\d+$/, "").toLowerCase();
  if (isLoopback(host) || hostNames.includes(host)) return;
  throw new ProofsheetError("denied", "The Host header is not in allowedHosts.");
}

/** Another site may only link to the page: even whether an image loads would leak information. */
function checkSite(request: RequestContext): void {
  const site = request.getHeader("sec-fetch-site");
  const origin = request.getHeader("origin");
  const isCrossSite = site
    ? site !== "same-origin" && site !== "none"
    : origin !== undefined && origin.replace(/^https?:\/\//, "") !== request.getHeader("host");
  if (isCrossSite && !(request.route === "/" && request.getHeader("sec-fetch-dest") === "document")) {
    throw new ProofsheetError("denied", "Requests from other sites are refused; see allowOrigins.");
  }
}
