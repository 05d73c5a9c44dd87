// Parses the strings that name what to read: a local path, a `file:` URL or an `s3://` address.
import { parseLocalPath } from "../config/local-path.ts";
import { isS3Address } from "./backends/s3/address.ts";

/** Returns a local path or an S3 address. `hint` ends the error message for any other URL. */
export function parseLocation(value: string, parameterName: string, hint: string): string {
  return isS3Address(value) ? value : parseLocalPath(value, parameterName, hint);
}

export function parseRoot(value: string, parameterName = "root"): string {
  const hint = "The only remote address that is supported is s3://bucket/prefix.";
  return parseLocation(value, parameterName, hint);
}
