import { createBadRequestError } from "../common/errors.ts";
import { type EncodedImage, imageTypes, parseImageSpec } from "../common/image-spec.ts";
import { createParameterError } from "../common/parameter-error.ts";
import { readMetadata } from "../operations/metadata/operation.ts";
import { renderThumbnails } from "../operations/thumbnail/operation.ts";
import type { FileService, UploadRequest } from "../service/file-service.ts";
import { JOB_PENDING } from "../service/request.ts";
import { createUpload, type Upload } from "../service/upload/upload.ts";
import {
  createJsonResponse,
  createResponse,
  getClientId,
  getIntegerParam,
  MAX_WAIT_MS,
  type RequestContext,
  type Route,
  withAllowedQueryParams,
} from "./http.ts";
import { IMAGE_PARAMETERS } from "./image-route.ts";
import type { Metrics } from "./metrics.ts";
import { withRootPermission } from "./permissions.ts";

/** Returns the `POST` routes, whose request body is the file. */
export function createUploadRoutes(service: FileService, metrics: Metrics): [string, Route][] {
  const createUploadImageRoute = (preview: boolean) =>
    withUpload(IMAGE_PARAMETERS, async (request, parameters) => {
      const spec = parseImageSpec([...parameters, ["preview", preview]]);
      const { value } = await service.runOnUpload(renderThumbnails([spec]), request);
      const { data, type } = value.images[0] as EncodedImage;
      metrics.countResponse("generated");
      return createResponse(data, 200, {
        "content-type": imageTypes[type].mime,
        "cache-control": "no-store",
        "x-thumbnail-format": value.format,
      });
    });
  const infoRoute = withUpload([], async (request) => {
    const { value } = await service.runOnUpload(readMetadata(), { ...request, needsFullContent: true });
    return createJsonResponse(value);
  });
  return [
    ["/api/thumbnail", createUploadImageRoute(false)],
    ["/api/preview", createUploadImageRoute(true)],
    ["/api/info", infoRoute],
  ];
}

function withUpload(
  names: string[],
  handleUpload: (request: UploadRequest, parameters: [string, string][]) => Promise<Response>,
): Route {
  const route = withAllowedQueryParams(["name", "wait", ...names], async (request) => {
    const capacityWaitMs = getIntegerParam(request, "wait", 0, MAX_WAIT_MS) ?? MAX_WAIT_MS;
    const upload = createUploadFromBody(request);
    const signal = getDisconnectSignal(request);
    const parameters = [...request.query].filter(([name]) => names.includes(name));
    try {
      const uploadRequest = { upload, capacityWaitMs, signal, getClientId: () => getClientId(request) };
      return await handleUpload({ ...uploadRequest, needsFullContent: false }, parameters);
    } catch (error) {
      throw signal.aborted ? JOB_PENDING : error;
    } finally {
      upload.release();
    }
  });
  return withRootPermission(route);
}

function createUploadFromBody({ raw, node, query, getHeader }: RequestContext): Upload {
  const mime = getHeader("content-type");
  const hint = "Send the file itself as the body. With curl, use --data-binary @FILE in place of -F.";
  if (/^multipart\/form-data/i.test(mime ?? ""))
    throw createParameterError("Content-Type", "the file's own type", mime, hint);
  const encoding = getHeader("content-encoding") ?? "";
  if (!/^(identity)?$/i.test(encoding)) throw createParameterError("Content-Encoding", "identity", encoding);
  if (node ? node.incoming.readableEnded && node.incoming.readableDidRead : raw.bodyUsed)
    throw createBadRequestError(
      "The application has already read the request's body. Mount proofsheet before any body parser.",
    );
  const size = Number(getHeader("content-length")) || undefined;
  const name = query.get("name") ?? undefined;
  return createUpload(node?.incoming ?? raw.body ?? new Uint8Array(), { name, mime, size });
}

/** Returns a signal that aborts when the client disconnects. Under Node, `raw.signal` would start reading the body. */
function getDisconnectSignal({ raw, node }: RequestContext): AbortSignal {
  if (!node) return raw.signal;
  const disconnectController = new AbortController();
  node.outgoing.once("close", () => node.outgoing.writableEnded || disconnectController.abort(JOB_PENDING));
  return disconnectController.signal;
}
