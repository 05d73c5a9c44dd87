import type { IncomingMessage, ServerResponse } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { getErrorMessage, getSystemErrorCode } from "../common/errors.ts";
import { type PictureRequest, resolveImageSpec } from "../common/image-spec.ts";
import type { Facts } from "../common/metadata.ts";
import { isObject } from "../common/objects.ts";
import { createParameterError, redactValue } from "../common/parameter-error.ts";
import { hasDirectoryRoutes, type Options, resolveSettings, type Settings } from "../config/settings.ts";
import { readMetadata } from "../operations/metadata/operation.ts";
import { renderThumbnails, type Thumbnail, toThumbnails } from "../operations/thumbnail/operation.ts";
import { createUploadOnRedisError, FileService } from "../service/file-service.ts";
import { createUploadStorageConfig } from "../storage/backends/upload/upload-storage.ts";
import type { StorageConfig } from "../storage/config-types.ts";
import type { Storage } from "../storage/object-store.ts";
import { createStorageConfig } from "../storage/storage-config.ts";
import { createGuard, type GuardOptions } from "./guard.ts";
import { createHandler } from "./handler.ts";
import type { Handler, NodeExchange } from "./http.ts";
import { createLog, logJob, logSandbox } from "./log.ts";
import { createMetrics, type Metrics } from "./metrics.ts";
import { type AuthorizeOption, createPermissions } from "./permissions.ts";

export interface ServiceOptions extends Omit<Options, "host" | "port">, AuthorizeOption {
  /**
   * The directory to serve, an `s3://` address or a custom storage. Optional if no route in `routes` reads a directory.
   */
  root?: string | Storage;
  /** The prefix that requests arrive with, such as "/files". */
  basePath?: string;
}

export interface Service {
  /**
   * Handles an HTTP request.
   * @param request The web request.
   * @returns The response. It never rejects.
   */
  fetch(request: Request): Promise<Response>;
  /** Like `fetch`, for `node:http`, Express and similar servers. */
  listener(request: IncomingMessage, response: ServerResponse): Promise<void>;
  /**
   * Gets an image through the queue and the caches, with no limit on the wait.
   * @param path Relative to the root.
   * @param options The image options, and a `signal` that aborts the call.
   * @returns The thumbnail.
   * @throws {ProofsheetError} If `path` is missing or denied, or cannot be rendered.
   */
  thumbnail(path: string, options?: PictureRequest & { signal?: AbortSignal }): Promise<Thumbnail>;
  /**
   * Reads a file's metadata through the same queue.
   * @param path Relative to the root.
   * @param options `location` adds GPS coordinates, and `signal` aborts the call.
   * @returns The metadata.
   * @throws {ProofsheetError} If `path` is missing, denied or unreadable.
   */
  inspect(path: string, options?: { location?: boolean; signal?: AbortSignal }): Promise<Facts>;
  /** Stops the child processes, and finishes writing the cache. */
  close(): Promise<void>;
}

type MountOptions = Pick<ServiceOptions, "basePath" | "authorize"> &
  Pick<GuardOptions, "hosts" | "ownUserOnly">;

/** Creates a long-lived service for one directory. Throws `bad-request` if `serviceOptions` is invalid. */
export async function createService(serviceOptions: ServiceOptions): Promise<Service> {
  if (!isObject(serviceOptions))
    throw createParameterError("options", "an object", redactValue(serviceOptions));
  const { root, basePath = "", authorize, ...options } = serviceOptions;
  if (!/^(\/[^?#]*)?$/.test(basePath))
    throw createParameterError("basePath", 'a path such as "/files"', basePath);
  if (authorize !== undefined && typeof authorize !== "function")
    throw createParameterError("authorize", "a function", redactValue(authorize));
  const settings = resolveSettings(options);
  if (typeof root === "object" && root !== null) {
    const methods = [root.stat, root.list, root.read];
    if (typeof root.name !== "string" || !root.name || methods.some((method) => typeof method !== "function"))
      throw createParameterError("root", "a path, or a storage with name, stat, list and read", root);
    const redisHint = "Workers on Redis cannot reach a custom storage.";
    if (settings.redis) throw createParameterError("root", "a path or an s3:// address", root, redisHint);
  } else if (root === undefined ? hasDirectoryRoutes(settings) : typeof root !== "string" || root === "")
    throw createParameterError("root", "the path of the directory to serve", root);
  // The host server handles its own host names, so Host is checked only if `allowedHosts` is set.
  const hosts = settings.allowedHosts.length > 0 ? settings.allowedHosts : undefined;
  const storageConfig =
    root === undefined ? createUploadStorageConfig() : createStorageConfig(root, settings);
  const mountOptions = { hosts, basePath, authorize };
  const { handle, thumbnail, inspect, close } = await openService(storageConfig, settings, mountOptions);
  const listener = createListener(handle, { ownsProcess: false });
  return { fetch: (request) => handle(request), listener, thumbnail, inspect, close };
}

/** The setup that `createService` and the `serve` command share. */
export async function openService(
  storageConfig: StorageConfig,
  settings: Settings,
  { basePath = "", authorize, ...guardOptions }: MountOptions,
): Promise<
  Pick<Service, "thumbnail" | "inspect" | "close"> & { handle: Handler; warmUp(): void; endStreams(): void }
> {
  if (settings.redis && settings.routes.includes("upload")) throw createUploadOnRedisError();
  const { token, secret, allowOrigins, assets } = settings;
  const log = createLog(settings);
  if (!settings.redis) logSandbox(log, settings);
  const shutdownController = new AbortController();
  const metrics: Metrics = createMetrics(() => service.queue.size);
  let lastCacheError = "";
  const service = await FileService.open(storageConfig, settings, {
    onNotice: (message) => log.warn(message),
    onOutcome(outcome) {
      metrics.countJob(outcome);
      logJob(log, outcome);
    },
    onCacheError(error) {
      // A full disk would otherwise be logged for every image.
      const errorKey = getSystemErrorCode(error) ?? getErrorMessage(error);
      if (errorKey !== lastCacheError)
        log.warn({ detail: getErrorMessage(error) }, "The disk cache cannot be written.");
      lastCacheError = errorKey;
    },
  });
  const { formats } = service;
  const hasAuthorizeHook = authorize !== undefined;
  const authenticatesCallers = token !== undefined || guardOptions.ownUserOnly === true;
  return {
    handle: createHandler({
      service,
      metrics,
      log,
      guard: createGuard({ ...guardOptions, token, secret, allowOrigins, hasAuthorizeHook }),
      basePath: encodeURI(decodeURI(basePath)).replace(/\/+$/, ""),
      applyPermissions: createPermissions({ authorize, assets, authenticatesCallers, formats }),
      shutdownSignal: shutdownController.signal,
      routes: settings.routes,
    }),
    async thumbnail(path, { signal, ...request } = {}) {
      const operation = renderThumbnails([resolveImageSpec(request)]);
      return toThumbnails(await service.runToCompletion(operation, path, { signal, assets }))[0] as Thumbnail;
    },
    async inspect(path, { location, signal } = {}) {
      const { value } = await service.runToCompletion(readMetadata(location === true), path, { signal });
      // The caller must not be able to modify a cached result.
      return structuredClone(value);
    },
    warmUp: () => service.warmUp.start(),
    endStreams: () => shutdownController.abort(),
    close() {
      shutdownController.abort();
      return service.close();
    },
  };
}

/** With `ownsProcess`, @hono/node-server may replace the global Request and Response with its lighter versions. */
export function createListener(
  handle: Handler,
  { ownsProcess }: { ownsProcess: boolean },
): Service["listener"] {
  return getRequestListener((request, node) => handle(request, node as NodeExchange), {
    overrideGlobalObjects: ownsProcess,
    // The upload routes clean up their own bodies, and no other route reads one.
    autoCleanupIncoming: false,
  });
}
