import pLimit from "p-limit";
import { ProofsheetError } from "../common/errors.ts";
import { createParameterError } from "../common/parameter-error.ts";
import { readMetadata } from "../operations/metadata/operation.ts";
import { authorizePath } from "../service/authorize.ts";
import { computeEtag } from "../service/etag.ts";
import type { FileService } from "../service/file-service.ts";
import { joinChildPath } from "../storage/paths.ts";
import {
  createJsonResponse,
  createPipelineRequest,
  createResponse,
  getPathParam,
  hasEtag,
  type Route,
  withAllowedQueryParams,
} from "./http.ts";

/** Excludes `location`, which is never sent over HTTP. */
const PARAMETERS = ["path", "names", "refresh"];
const MAX_NAMES = 100;
/** A batch uses few queue slots, so that images do not wait behind it. */
const BATCH_CONCURRENCY = 4;

/** `GET /api/info`, for one path or for a batch of names in a directory. */
export function createInfoRoute(service: FileService): Route {
  return withAllowedQueryParams(PARAMETERS, async (request) => {
    const pipelineRequest = createPipelineRequest(request, ".");
    const getMetadata = async (path: string) =>
      (await service.run(readMetadata(), { ...pipelineRequest, path })).value;

    async function getBatchMetadata(paths: string[]) {
      const limit = pLimit(BATCH_CONCURRENCY);
      const results = await limit
        .map(paths, (path) => getMetadata(path).catch(toErrorResult))
        .finally(limit.clearQueue);
      // The first files may have been denied while the last were pending.
      const { isPathAllowed } = request;
      const reauthorize = (path: string, index: number) =>
        authorizePath(service.storage, { path, isPathAllowed }).then(() => results[index], toErrorResult);
      return Promise.all(paths.map(reauthorize));
    }

    const names = request.query.get("names");
    const metadata = await (names === null
      ? getMetadata(getPathParam(request))
      : getBatchMetadata(splitNames(names).map((name) => joinChildPath(getPathParam(request, "."), name))));
    // A file's error may be transient, so the response must not be cached.
    if (Array.isArray(metadata) && metadata.some((result) => result && "error" in result))
      return createJsonResponse(metadata);
    const body = JSON.stringify(metadata);
    const etag = computeEtag(body);
    if (hasEtag(request, etag)) return createResponse(null, 304, { etag });
    return createResponse(body, 200, { "content-type": "application/json", etag });
  });
}

function splitNames(text: string): string[] {
  const names = text.split("/");
  if (names.length > MAX_NAMES || names.some((name) => ["", ".", ".."].includes(name)))
    throw createParameterError("names", `1 to ${MAX_NAMES} file names separated by slashes`, text);
  return names;
}

/** Returns a per-file error as that file's result. Rethrows `busy` and `internal`, which fail the batch. */
function toErrorResult(error: unknown): { error: ProofsheetError } {
  if (error instanceof ProofsheetError && !["busy", "internal"].includes(error.code)) return { error };
  throw error;
}
