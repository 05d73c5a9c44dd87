import type { RequestContext } from "./http.ts";

/**
 * Frameworks differ on trailing slashes: Next.js redirects to add or remove them, and Express hides whether there was
 * one. So there is no redirect for a slash, and a route matches with and without it.
 */
export function normalizeRoute(request: RequestContext): void {
  const { route } = request;
  if (route === "" || route === "/") {
    request.route = "/";
    request.pageDirectory = getPageDirectory(request);
  } else if (route === "/index.html") request.route = "/";
  else if (route.endsWith("/")) request.route = route.slice(0, -1);
}

function getPageDirectory({ raw, node }: RequestContext): string | undefined {
  // Express, Connect and Fastify set `originalUrl` to the URL before they stripped the prefix.
  const { originalUrl = raw.url } = (node?.incoming ?? {}) as { originalUrl?: string };
  const lastSegment = originalUrl.split("?")[0]?.split("/").at(-1);
  // The result is inserted into markup and a header.
  return lastSegment ? `${lastSegment.replace(/["<>&\\]/g, encodeURIComponent)}/` : undefined;
}
