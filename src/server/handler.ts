import { asProofsheetError, ProofsheetError } from "../common/errors.ts";
import type { RouteName } from "../config/settings.ts";
import type { FileService } from "../service/file-service.ts";
import { NotModified } from "../service/request.ts";
import { DirectoryLister } from "../storage/listing.ts";
import { respondWithCompressedJson } from "./compression.ts";
import { createContentRoute } from "./content-route.ts";
import { applyCorsHeaders } from "./cors.ts";
import { createEventsRoute } from "./events-route.ts";
import {
  assertNoDuplicateParams,
  createErrorResponse,
  createJsonResponse,
  createResponse,
  type Guard,
  getIntegerParam,
  getPathParam,
  type Handler,
  type NodeExchange,
  type RequestContext,
  type Route,
  withAllowedQueryParams,
} from "./http.ts";
import { createImageRoute } from "./image-route.ts";
import { createInfoRoute } from "./info-route.ts";
import { type Logger, logInternal } from "./log.ts";
import type { Metrics } from "./metrics.ts";
import { createPageRoutes, createStaticFileRoute } from "./page-route.ts";
import { withRootPermission } from "./permissions.ts";
import { createRawRoute } from "./raw-route.ts";
import { createSearchRoute } from "./search-route.ts";
import { createStreamRoutes } from "./stream-route.ts";
import { createUploadRoutes } from "./upload-route.ts";

export interface HandlerOptions {
  service: FileService;
  metrics: Metrics;
  log: Logger;
  guard: Guard;
  /** Empty, or a path without a trailing slash. */
  basePath: string;
  /** Sets `isPathAllowed` and `assets` on a request that passed authentication. */
  applyPermissions(request: RequestContext): void;
  shutdownSignal: AbortSignal;
  routes: readonly RouteName[];
}

/** The route of any URL outside `basePath`. */
const NO_ROUTE = "outside";
const DEFAULT_LIMIT = 500;
const MAX_LIMIT = 5000;

/** Returns the HTTP interface as one function that never rejects. */
export function createHandler(options: HandlerOptions): Handler {
  const { metrics, log, guard, basePath, applyPermissions } = options;
  const routes = createRoutes(options);
  const postRoutes = new Map(
    options.routes.includes("upload") ? createUploadRoutes(options.service, metrics) : [],
  );

  function createRequestContext(raw: Request, node?: NodeExchange): RequestContext {
    // Slicing the URL costs a tenth of parsing it, and this runs for every cache hit.
    const { url } = raw;
    const pathIndex = url.indexOf("/", "https://".length);
    const queryIndex = url.includes("?") ? url.indexOf("?") : url.length;
    const path = url.slice(pathIndex, queryIndex);
    const getHeader = (name: string) =>
      (node ? (node.incoming.headers[name] as string | undefined) : raw.headers.get(name)) ??
      // HTTP/2 has no Host header.
      (name === "host" ? new URL(url).host : undefined);
    const route = path.startsWith(basePath) ? path.slice(basePath.length) : NO_ROUTE;
    return { raw, node, route, query: new URLSearchParams(url.slice(queryIndex)), getHeader };
  }

  function handleRequest(request: RequestContext): Response | Promise<Response> {
    const guardResult = guard(request);
    return guardResult instanceof Promise
      ? guardResult.then(() => dispatchRequest(request))
      : (guardResult ?? dispatchRequest(request));
  }

  function dispatchRequest(request: RequestContext): Response | Promise<Response> {
    const { method } = request.raw;
    const [get, post] = [routes.get(request.route), postRoutes.get(request.route)];
    const route = method === "GET" || method === "HEAD" ? get : method === "POST" ? post : undefined;
    if (route) {
      assertNoDuplicateParams(request);
      applyPermissions(request);
      return route(request);
    }
    if (!get && !post) throw new ProofsheetError("not-found", "There is no such route.");
    const allow = [get && "GET, HEAD", post && "POST"].filter(Boolean).join(", ");
    const isDisabledUpload = method === "POST" && postRoutes.size === 0;
    const hint = isDisabledUpload ? ' Uploads are off unless the setting "routes" has "upload".' : "";
    const message = `This route accepts only ${allow}.${hint}`;
    return createJsonResponse({ code: "bad-request", message }, 405, { allow });
  }

  function handleError(cause: unknown): Response {
    const error = asProofsheetError(cause);
    logInternal(log, error);
    metrics.countError(error.code);
    return createErrorResponse(error);
  }

  return async (raw, node) => {
    const request = createRequestContext(raw, node);
    let response: Response;
    try {
      response = await handleRequest(request);
    } catch (cause) {
      response =
        cause instanceof NotModified ? createResponse(null, 304, { etag: cause.etag }) : handleError(cause);
    }
    applyCorsHeaders(request, response);
    return raw.method === "HEAD" ? new Response(null, response) : response;
  };
}

function createRoutes({ service, metrics, log, shutdownSignal, routes }: HandlerOptions): Map<string, Route> {
  const { storage } = service;
  const onError = (error: unknown) => logInternal(log, asProofsheetError(error));
  const lister = new DirectoryLister(storage);
  const handleList: Route = async (request) => {
    const limit = getIntegerParam(request, "limit", 1, MAX_LIMIT) ?? DEFAULT_LIMIT;
    const cursor = request.query.get("cursor") ?? undefined;
    const page = await lister.getPage(getPathParam(request, "."), cursor, limit, request.isPathAllowed);
    return respondWithCompressedJson(request, page);
  };
  const { registry } = metrics;
  const handleMetrics = async () =>
    createResponse(await registry.metrics(), 200, { "content-type": registry.contentType });
  const routesByName: Record<Exclude<RouteName, "upload">, [string, Route][]> = {
    thumbnail: [["/api/thumbnail", createImageRoute(service, metrics, false)]],
    preview: [["/api/preview", createImageRoute(service, metrics, true)]],
    info: [["/api/info", createInfoRoute(service)]],
    content: [["/api/content", createContentRoute(service)]],
    list: [["/api/list", withAllowedQueryParams(["path", "limit", "cursor"], handleList)]],
    search: [["/api/search", createSearchRoute(storage, shutdownSignal, onError)]],
    raw: [["/api/raw", withAllowedQueryParams(["path", "download"], createRawRoute(storage, onError))]],
    stream: createStreamRoutes(service),
    events: [
      ["/api/events", withAllowedQueryParams(["path"], createEventsRoute(storage, shutdownSignal, onError))],
    ],
    page: createPageRoutes(() => service.warmUp.start()),
    client: [["/client.js", withAllowedQueryParams([], createStaticFileRoute("dist/client.js"))]],
    metrics: [["/metrics", withRootPermission(withAllowedQueryParams([], handleMetrics))]],
  };
  const enabledRoutes = routes.flatMap((name) => (name === "upload" ? [] : routesByName[name]));
  return new Map([["/healthz", () => createJsonResponse({ status: "ok" })], ...enabledRoutes]);
}
