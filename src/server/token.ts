import { createHmac, hash, timingSafeEqual } from "node:crypto";
import { Cookie } from "@remix-run/headers/cookie";
import { SetCookie } from "@remix-run/headers/set-cookie";
import { ProofsheetError } from "../common/errors.ts";
import type { RequestContext } from "./http.ts";
import { renderSignInPage } from "./sign-in.ts";

const COOKIE_MAX_AGE_SECONDS = 30 * 86_400;

/**
 * Checks `token`, or the cookie that is derived from it. Browsers send a cookie to every port of a host. Over HTTPS,
 * only a holder of the host's certificate can receive it. Over plain HTTP, it is scoped to a path that another server
 * cannot guess, and the routes are also served under that path.
 */
export function createTokenGuard(token: string) {
  const deriveSecret = (purpose: string) =>
    createHmac("sha256", token).update(purpose).digest("base64url").slice(0, 22);
  const [prefix, cookieValue] = [`~${deriveSecret("path")}`, deriveSecret("cookie")];
  const [isToken, isCookieValue] = [createSecretMatcher(token), createSecretMatcher(cookieValue)];

  /** Strips the cookie's path from the start of `request.route`. */
  function stripPrefix(request: RequestContext): void {
    request.isUnderCookiePath = request.route.startsWith(`/${prefix}`);
    if (request.isUnderCookiePath) request.route = request.route.slice(prefix.length + 1);
  }

  /**
   * Throws `unauthorized` without the token or its cookie. Returns the sign-in form, or a redirect that sets the
   * cookie.
   */
  function checkToken(request: RequestContext): Response | undefined {
    const { query, route, getHeader } = request;
    const cookieName = `proofsheet-${/:(\d+)$/.exec(getHeader("host") ?? "")?.[1] ?? "token"}`;
    const queryToken = query.get("token");
    // A pasted token may have surrounding spaces, and one pasted into a URL has a space for each plus sign.
    const hasQueryToken = [queryToken, queryToken?.trim(), queryToken?.replaceAll(" ", "+")].some(isToken);
    if (hasQueryToken && route === "/") {
      const secure = getHeader("x-forwarded-proto") === "https" || request.raw.url.startsWith("https:");
      const directory = `./${request.pageDirectory ?? ""}`;
      if (!secure && !request.isUnderCookiePath) return createRedirect(`${directory}${prefix}/?${query}`);
      // Set at `/files`, the cookie would cover the entire site, and Next.js redirects `/files/` back to `/files`.
      if (request.pageDirectory) return createRedirect(`${directory}index.html?${query}`);
      query.delete("token");
      // Without a Path attribute, it covers the directory of this URL, whatever prefix a proxy has stripped.
      const attributes = { httpOnly: true, sameSite: "Lax", secure, maxAge: COOKIE_MAX_AGE_SECONDS } as const;
      return createRedirect(query.size > 0 ? `./?${query}` : "./", {
        "set-cookie": String(SetCookie.from({ name: cookieName, value: cookieValue, ...attributes })),
      });
    }
    if (hasQueryToken || isToken(/^Bearer (.+)$/i.exec(getHeader("authorization") ?? "")?.[1]))
      return undefined;
    const cookies = getHeader("cookie");
    if (cookies && isCookieValue(Cookie.from(cookies).get(cookieName))) return undefined;
    if (route === "/" && getHeader("accept")?.includes("text/html")) return renderSignInPage(request);
    throw new ProofsheetError(
      "unauthorized",
      "This server needs its token, as a Bearer token or as ?token=.",
    );
  }

  return { stripPrefix, checkToken };
}

function createSecretMatcher(secret: string): (candidate?: string | null) => boolean {
  const computeDigest = (text: string) => hash("sha256", text, "buffer");
  const expectedDigest = computeDigest(secret);
  return (candidate) =>
    typeof candidate === "string" && timingSafeEqual(computeDigest(candidate), expectedDigest);
}

function createRedirect(location: string, headers: Record<string, string> = {}): Response {
  return new Response(null, { status: 303, headers: { location, "cache-control": "no-store", ...headers } });
}
