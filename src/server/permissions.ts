// Which files a request that passed authentication may read.
import { createHmac, randomBytes } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { ProofsheetError } from "../common/errors.ts";
import type { Entry } from "../common/source.ts";
import type { Format } from "../formats/format.ts";
import type { PathAuthorizer } from "../storage/access.ts";
import { normalizePath } from "../storage/paths.ts";
import { type RequestContext, type Route, withNodeHeaders } from "./http.ts";

export interface AuthorizeOption {
  /**
   * Must return `true` for `request` to access `path`: as an image or a file, in a listing, in a collage, or as an
   * asset of a page.
   * @param request The web request.
   * @param path Relative to the root. "." is the root, and is also used for uploads and `/metrics`.
   * @param req Under `listener`, the host's request, with its middleware's additions, such as `req.user`.
   * @returns Whether access is allowed.
   */
  authorize?(request: Request, path: string, req?: IncomingMessage): boolean | Promise<boolean>;
}

interface PermissionOptions extends AuthorizeOption {
  assets?: boolean;
  /** Whether `guard.ts` requires an unsigned request to have the token or to come from the server's own user. */
  authenticatesCallers: boolean;
  formats: Format[];
}

/** Returns a function that sets `isPathAllowed` and `assets` on a request. */
export function createPermissions(options: PermissionOptions): (request: RequestContext) => void {
  const { authorize, assets, authenticatesCallers, formats } = options;
  const saltKey = randomBytes(32);
  const isUserDependent = ({ type, path }: Entry) =>
    type === "folder" || formats.some((format) => format.canLoadAssets?.(path));

  function createPathAuthorizer(context: RequestContext): PathAuthorizer | undefined {
    if (!authorize) return undefined;
    const { raw, node, query, signedUntil, getHeader } = context;
    // A shared cache may keep the response, so it must not depend on the caller, nor show a path that was not signed.
    if (signedUntil) return (path) => path === normalizePath(query.get("path") ?? "");
    const request = node ? withNodeHeaders(node.incoming, raw) : raw;
    const isPathAllowed: PathAuthorizer = async (path) =>
      (await authorize(request, path, node?.incoming)) === true;
    // A browser reuses an image by its URL without a request, so two users must not get the same `v`.
    isPathAllowed.getVersionSalt = (entry) =>
      isUserDependent(entry)
        ? createHmac("sha256", saltKey)
            .update(`${getHeader("cookie")}\n${getHeader("authorization")}`)
            .digest("hex")
        : "";
    return isPathAllowed;
  }

  return (request) => {
    request.isPathAllowed = createPathAuthorizer(request);
    // Without the setting, a page loads other files only if the caller is known to be allowed to read them.
    request.assets = assets ?? (!request.signedUntil && (authenticatesCallers || authorize !== undefined));
  };
}

/** Wraps a route that has no `path`, so that it requires `authorize` to allow the root, `"."`. */
export function withRootPermission(route: Route): Route {
  return async (request) => {
    if (request.isPathAllowed && !(await request.isPathAllowed(".")))
      throw new ProofsheetError("denied", `${request.route} requires authorize to allow the path ".".`);
    return route(request);
  };
}
