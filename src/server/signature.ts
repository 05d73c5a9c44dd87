// Signed URLs. docs/http.md specifies the scheme for other languages, so it must not change.

import { createHmac, timingSafeEqual } from "node:crypto";
import { createBadRequestError, ProofsheetError } from "../common/errors.ts";
import { createParameterError, createUnknownNameError, redactValue } from "../common/parameter-error.ts";

export interface SignOptions {
  /** The server's `secret` setting. */
  secret: string;
  /** Seconds from now. If omitted, the URL is valid until its own `expires` parameter, or indefinitely. */
  expiresIn?: number;
}

/** The routes that return one path's content. A listing or an event would reveal other paths. */
const SIGNED_ROUTE = /\/api\/(thumbnail|preview|info|raw)$/;

/**
 * Signs a URL, so that it needs no token, works from any site and may be cached by a CDN.
 * @param url A URL of `/api/thumbnail`, `/api/preview`, `/api/info` or `/api/raw`.
 * @param options The `secret`, and an optional `expiresIn`.
 * @returns The signed URL. A relative URL stays relative.
 * @throws {ProofsheetError} `bad-request` if `options` is invalid, or `url` has another route or contains the token.
 */
export function signUrl(url: string | URL, options: SignOptions): string {
  const { secret, expiresIn, ...others }: Partial<SignOptions> = options ?? {};
  const [unknownOption] = Object.keys(others);
  if (unknownOption) throw createUnknownNameError("option", unknownOption);
  if (typeof secret !== "string" || secret === "")
    throw createParameterError("secret", "a non-empty string", redactValue(secret));
  if (expiresIn !== undefined && !(Number.isSafeInteger(expiresIn) && expiresIn > 0))
    throw createParameterError("expiresIn", "a positive integer of seconds", expiresIn);
  const [, address = "", search, fragment = ""] = /^([^?#]*)([^#]*)(.*)$/s.exec(String(url)) ?? [];
  const route = SIGNED_ROUTE.exec(`/${address}`)?.[0];
  const hint = "Use /api/thumbnail, /api/preview, /api/info or /api/raw.";
  if (!route) throw createParameterError("url", "a route that can be signed", address, hint);
  const query = new URLSearchParams(search);
  if (query.has("token"))
    throw createBadRequestError("A signed URL is public, so it must not contain the token.");
  query.delete("signature");
  if (expiresIn) query.set("expires", `${Math.ceil(Date.now() / 1000) + expiresIn}`);
  const pairs = encodeQueryPairs(query);
  return `${address}?${[...pairs, `signature=${computeSignature(route, pairs, secret)}`].join("&")}${fragment}`;
}

/**
 * Throws unless `query` is validly signed and unexpired. Removes `signature` and `expires` from it, and returns the
 * expiry in ms.
 */
export function verifySignature(route: string, query: URLSearchParams, secret: string): number {
  const actual = Buffer.from(query.getAll("signature").join());
  query.delete("signature");
  const expected = Buffer.from(computeSignature(route, encodeQueryPairs(query), secret));
  if (actual.length !== expected.length || !timingSafeEqual(actual, expected) || !SIGNED_ROUTE.test(route))
    throw new ProofsheetError("denied", "The signature does not match this URL.");
  if (!query.has("expires")) return Infinity;
  const expires = query.getAll("expires").join();
  query.delete("expires");
  if (!/^\d+$/.test(expires)) throw createParameterError("expires", "a Unix time in seconds", expires);
  const expiresAt = Number(expires) * 1000;
  if (expiresAt <= Date.now()) throw new ProofsheetError("denied", "This URL has expired.");
  return expiresAt;
}

function computeSignature(route: string, pairs: string[], secret: string): string {
  return createHmac("sha256", secret)
    .update(`${route}?${pairs.toSorted().join("&")}`)
    .digest("hex");
}

/** Encodes each parameter canonically, as in RFC 3986, regardless of how a proxy encoded it. */
function encodeQueryPairs(query: URLSearchParams): string[] {
  const encodeComponent = (text: string) =>
    encodeURIComponent(text).replace(
      /[!'()*]/g,
      (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`,
    );
  return [...query].map(([name, value]) => `${encodeComponent(name)}=${encodeComponent(value)}`);
}
