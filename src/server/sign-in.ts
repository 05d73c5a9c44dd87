import { html } from "hono/html";
import { createResponse, type RequestContext } from "./http.ts";

const SIGN_IN_CSP =
  "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'self'";

/**
 * Renders the form that replaces the browse page. It is self-contained, since the page's assets also need the token.
 */
export function renderSignInPage({ query }: RequestContext): Response {
  const preservedParams = [...query].filter(([name]) => name !== "token");
  const page = html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in · proofsheet</title>
<style>
  :root { color-scheme: light dark; --accent: light-dark(#2563e8, #7ba6ff); --page: light-dark(#fff, #15171c) }
  * { box-sizing: border-box; margin: 0 }
  body {
    display: grid; place-items: center; min-height: 92dvh; padding: 24px;
    background: var(--page); color: light-dark(#1b1f27, #e9ebef);
    font: 14px/1.4 system-ui, "Segoe UI", "Noto Sans", sans-serif;
  }
  form { display: grid; gap: 12px; width: min(340px, 100%) }
  h1 { font-size: 20px; font-weight: 600 }
  p { color: light-dark(#626b7a, #98a1b0) }
  [role=alert] { color: light-dark(#c22f27, #f7857d) }
  input, button { height: 40px; padding: 0 12px; border: 0; border-radius: 9px; font: inherit }
  input { background: light-dark(#eff1f5, #252931); font-size: 16px }
  button { background: var(--accent); color: var(--page); font-weight: 600; cursor: pointer }
  :focus-visible { outline: 2px solid var(--accent); outline-offset: 1px }
</style>
<form>
  <h1>Sign in to proofsheet</h1>
  <p>Paste the token that this server was started with. It is usually in PROOFSHEET_TOKEN.</p>
  ${preservedParams.map(([name, value]) => html`<input type="hidden" name="${name}" value="${value}">`)}
  <input type="password" name="token" aria-label="Token" placeholder="Token" autocomplete="current-password" required autofocus>
  ${query.has("token") && html`<p role="alert">That is not this server’s token.</p>`}
  <button>Sign in</button>
</form>
</html>`;
  return createResponse(String(page), 401, {
    "content-type": "text/html; charset=utf-8",
    "content-security-policy": SIGN_IN_CSP,
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
    "www-authenticate": "Bearer",
  });
}
