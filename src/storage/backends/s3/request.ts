import http, { type ClientRequest, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import aws4 from "aws4";
import { ProofsheetError } from "../../../common/errors.ts";
import { PausableTimeout } from "../../../common/pausable-timeout.ts";
import { MiB } from "../../../common/units.ts";
import { createBadResponseError } from "../remote/retry.ts";
import { type Account, getCurrentAccount } from "./account.ts";

interface S3Request {
  method: "GET" | "HEAD";
  bucket: string;
  key?: string;
  query?: Record<string, string | undefined>;
  headers?: Record<string, string>;
}

interface S3Response {
  status: number;
  headers: IncomingHttpHeaders;
  body: Buffer;
  /** S3's error code, for an error response. */
  code?: string;
}

const IDLE_TIMEOUT_MS = 10_000;
/** No range or listing that we request is larger. A server that ignores ranges would send an entire object. */
const MAX_RESPONSE_BYTES = 16 * MiB;
const CREDENTIAL_ERROR_CODES =
  /^(InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken(Id)?|TokenRefreshRequired|Unauthorized)$/;

/** Sends one signed request. A redirect changes only the region, so that a response cannot choose the host. */
export async function sendS3Request(request: S3Request): Promise<S3Response> {
  const account = await getCurrentAccount();
  const region = account.regions.get(request.bucket) ?? account.region;
  const response = await signAndSend(request, account, region);
  if (response.status < 300) return response;
  const bucketRegion = String(
    response.headers["x-amz-bucket-region"] ?? readErrorField(response.body, "Region") ?? region,
  );
  if (bucketRegion !== region && /^[a-z0-9-]+$/.test(bucketRegion)) {
    account.regions.set(request.bucket, bucketRegion);
    return signAndSend(request, account, bucketRegion);
  }
  if (response.code !== "ExpiredToken") return response;
  return signAndSend(request, await getCurrentAccount({ forceRefresh: true }), region);
}

/** Converts an error response. Its message is omitted, since it can quote the access key and the signed request. */
export function toS3Error({ status, code = `status ${status}` }: S3Response): ProofsheetError {
  const createRefusedError = (message: string) =>
    new ProofsheetError("storage-refused", `${message} (${code}).`);
  if (status >= 500 || [307, 408, 429].includes(status) || code === "RequestTimeout")
    return new ProofsheetError("busy", `S3 is busy or unavailable (${code}).`);
  if (code === "InvalidObjectState")
    return new ProofsheetError("archived", "The object is archived. Restore it in S3, and retry.");
  if (CREDENTIAL_ERROR_CODES.test(code)) return createRefusedError("S3 does not accept the AWS credentials");
  if (code === "RequestTimeTooSkewed")
    return createRefusedError("This machine's clock is too far from that of S3");
  if (code === "NoSuchBucket") return createRefusedError("The bucket does not exist");
  if (status === 403)
    return createRefusedError("The AWS credentials need s3:GetObject and s3:ListBucket here");
  return createRefusedError("S3 refused the request");
}

async function signAndSend(request: S3Request, account: Account, region: string): Promise<S3Response> {
  const { method, bucket, key = "", query = {}, headers } = request;
  const base = getBucketUrl(bucket, account, region);
  const search = Object.entries(query).flatMap(([name, value]) =>
    value ? `${name}=${encodeComponent(value)}` : [],
  );
  // The key is not parsed as a URL, since that would resolve its dot segments.
  const path = `${base.pathname}${key.split("/").map(encodeComponent).join("/")}${search.length ? "?" : ""}${search.join("&")}`;
  const signed = aws4.sign(
    { service: "s3", region, method, host: base.host, path, headers: { ...headers } },
    await account.getCredentials(),
  );
  const client = base.protocol === "https:" ? await import("node:https") : http;
  return readResponse(client.request(base, { method, path: signed.path, headers: signed.headers }));
}

async function readResponse(clientRequest: ClientRequest): Promise<S3Response> {
  const idleTimeout = new PausableTimeout(IDLE_TIMEOUT_MS, () =>
    clientRequest.destroy(new Error(`S3 sent no data for ${IDLE_TIMEOUT_MS / 1000} s.`)),
  );
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      clientRequest.on("response", resolve).on("error", reject).end();
    });
    idleTimeout.restart();
    const chunks: Buffer[] = [];
    let length = 0;
    for await (const chunk of response as AsyncIterable<Buffer>) {
      idleTimeout.restart();
      length += chunk.length;
      if (length > MAX_RESPONSE_BYTES)
        throw createBadResponseError(`The S3 response exceeds ${MAX_RESPONSE_BYTES} bytes.`);
      chunks.push(chunk);
    }
    const [status, body] = [response.statusCode as number, Buffer.concat(chunks, length)];
    const code = status < 300 ? undefined : readErrorField(body, "Code");
    return { status, headers: response.headers, body, code };
  } finally {
    idleTimeout.cancel();
  }
}

/** Returns the bucket's URL, with a trailing slash. Amazon's certificates cover no bucket with a dot in its name. */
function getBucketUrl(bucket: string, { endpoint }: Account, region: string): URL {
  if (endpoint) return new URL(`${endpoint.pathname.replace(/\/$/, "")}/${bucket}/`, endpoint.origin);
  const host = `s3.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
  return new URL(/^[a-z0-9-]+$/.test(bucket) ? `https://${bucket}.${host}/` : `https://${host}/${bucket}/`);
}

function encodeComponent(text: string): string {
  // The round trip through a buffer replaces a lone surrogate, which cannot be encoded.
  return encodeURIComponent(Buffer.from(text).toString());
}

function readErrorField(error: Buffer, name: string): string | undefined {
  return new RegExp(`<${name}>([\\w.-]{1,64})</`).exec(error.toString("latin1"))?.[1];
}
