import { readdirSync, readFileSync } from "node:fs";
import { resolvePackageFile } from "../common/package.ts";
import { getTypeByExtension } from "../formats/table.ts";
import { computeEtag } from "../service/etag.ts";
import { compressBody, respondCompressed } from "./compression.ts";
import { createResponse, hasEtag, type Route, withAllowedQueryParams } from "./http.ts";

const PAGE_CSP =
  "default-src 'self'; img-src 'self' blob: data:; media-src 'self' blob:; style-src 'self' 'unsafe-inline'; " +
  "object-src 'none'; base-uri 'none'; frame-ancestors 'self'";

/** Returns the routes of the browse page and its assets. `onVisit` is called for each request for the page. */
export function createPageRoutes(onVisit: () => void): [string, Route][] {
  return readdirSync(resolvePackageFile("dist/browse")).map((name): [string, Route] => {
    const route = createStaticFileRoute(`dist/browse/${name}`);
    if (name !== "index.html") return [`/assets/${name}`, withAllowedQueryParams([], route)];
    // Links to the page may gain parameters such as utm_source, so any are accepted.
    const handlePage: Route = (request) => {
      // Spawning a process blocks, so the page is sent first.
      setImmediate(onVisit);
      return route(request);
    };
    return ["/", handlePage];
  });
}

export function createStaticFileRoute(path: string): Route {
  const mime = getTypeByExtension(path)?.mime ?? "application/octet-stream";
  // Every static file is UTF-8 text, and JSON has no charset parameter.
  const contentType = mime === "application/json" ? mime : `${mime}; charset=utf-8`;
  let file: { data: Buffer; etag: string } | undefined;
  let gzipped: Promise<Buffer> | undefined;
  return (request) => {
    if (!file) {
      const data = readFileSync(resolvePackageFile(path));
      file = { data, etag: computeEtag(data.toString("latin1")) };
    }
    const { data, etag } = file;
    if (hasEtag(request, etag)) return createResponse(null, 304, { etag });
    const { pageDirectory } = request;
    const body = pageDirectory ? `${data}`.replaceAll('"assets/', () => `"./${pageDirectory}assets/`) : data;
    const headers = {
      "content-type": contentType,
      "content-security-policy": PAGE_CSP,
      "referrer-policy": "no-referrer",
      etag,
    };
    const getGzipped = pageDirectory ? undefined : () => (gzipped ??= compressBody(data));
    return respondCompressed(request, body, headers, getGzipped);
  };
}
