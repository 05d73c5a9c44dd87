// Conditional GET and HEAD requests, as in RFC 9110, section 13.
import { IfMatch } from "@remix-run/headers/if-match";
import { IfNoneMatch } from "@remix-run/headers/if-none-match";
import { IfRange } from "@remix-run/headers/if-range";
import type { Entry } from "../common/source.ts";
import { computeShortHash } from "../storage/change-token.ts";
import type { RequestContext } from "./http.ts";

export interface Validators {
  etag: string;
  /** In ms since 1970, rounded down to a second. `undefined` if the storage reports no time. */
  lastModified?: number;
}

/** An IMF-fixdate, an RFC 850 date or an asctime date. `Date.parse` alone accepts "1". */
const HTTP_DATE = /^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? [\w -]+ \d\d:\d\d:\d\d (GMT|\d{4})$/;

/** Uses `ctimeMs`, because a file can be replaced by one with the same or an older mtime. */
export function getValidators({ changeToken, ctimeMs }: Entry): Validators {
  return {
    etag: `"${computeShortHash(changeToken)}"`,
    lastModified: Math.floor(ctimeMs / 1000) * 1000 || undefined,
  };
}

/** Returns the status that replaces the response, or `undefined` if the request proceeds. The order is that of section 13.2.2. */
export function evaluatePreconditions(
  request: RequestContext,
  { etag, lastModified }: Validators,
): 304 | 412 | undefined {
  const isModifiedSince = (headerName: string) => {
    const date = parseHttpDate(request.getHeader(headerName));
    return date === undefined || lastModified === undefined ? undefined : lastModified > date;
  };
  const ifMatch = request.getHeader("if-match");
  if (ifMatch ? !IfMatch.from(ifMatch).matches(etag) : isModifiedSince("if-unmodified-since")) return 412;
  const ifNoneMatch = request.getHeader("if-none-match");
  if (ifNoneMatch) return IfNoneMatch.from(ifNoneMatch).matches(etag) ? 304 : undefined;
  return isModifiedSince("if-modified-since") === false ? 304 : undefined;
}

/** Also returns `true` if the request has no `If-Range` header. */
export function matchesIfRange(request: RequestContext, validators: Validators): boolean {
  return IfRange.from(request.getHeader("if-range") ?? null).matches(validators);
}

function parseHttpDate(value = ""): number | undefined {
  if (!HTTP_DATE.test(value)) return undefined;
  const time = Date.parse(value.endsWith("GMT") ? value : `${value} GMT`);
  return Number.isNaN(time) ? undefined : time;
}
