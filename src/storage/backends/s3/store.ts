import { createLazyImport } from "../../../platform/lazy-import.ts";
import type { ExtendedStorage, StoredFile, StoredPage } from "../../object-store.ts";
import { createBadResponseError } from "../remote/retry.ts";
import { sendS3Request, toS3Error } from "./request.ts";

const importXmlParser = createLazyImport(() => import("htmlparser2"));

const MAX_KEY_BYTES = 1024;

/** The objects under one prefix of a bucket. The prefix is empty or ends in a slash. */
export class S3Store implements Omit<ExtendedStorage, "name"> {
  constructor(
    private readonly bucket: string,
    private readonly prefix: string,
  ) {}

  async stat(path: string): Promise<StoredFile | undefined> {
    const object = { bucket: this.bucket, key: this.prefix + path };
    if (Buffer.byteLength(object.key) > MAX_KEY_BYTES) return undefined;
    const response = await sendS3Request({ method: "HEAD", ...object });
    const { status, headers } = response;
    if (status === 200)
      return toStoredFile(headers["content-length"], headers.etag, headers["last-modified"]);
    if (status === 404) return undefined;
    if (status !== 400 && status !== 403) throw toS3Error(response);
    // A HEAD response has no body and so no error code. A GET provides one.
    const getResponse = await sendS3Request({ method: "GET", ...object, headers: { range: "bytes=0-0" } });
    if (getResponse.status === 404) return undefined;
    throw getResponse.status < 300
      ? createBadResponseError(`HEAD returned status ${status}.`)
      : toS3Error(getResponse);
  }

  async list(directory: string, cursor?: string): Promise<StoredPage & { hasDirectoryMarker?: boolean }> {
    const prefix = directory === "" ? this.prefix : `${this.prefix}${directory}/`;
    if (Buffer.byteLength(prefix) > MAX_KEY_BYTES) return { files: [] };
    const page = await this.#fetchPage(prefix, { delimiter: "/", "continuation-token": cursor });
    return { ...page, hasDirectoryMarker: page.files.some(({ name }) => name === "") };
  }

  async listAll(): Promise<StoredPage["files"] | undefined> {
    const { files, next } = await this.#fetchPage(this.prefix, {});
    return next ? undefined : files;
  }

  async read(path: string, { start, end, etag }: Parameters<ExtendedStorage["read"]>[1]) {
    const headers = { range: `bytes=${start}-${end - 1}`, "if-match": `"${etag}"` };
    const key = this.prefix + path;
    const response = await sendS3Request({ method: "GET", bucket: this.bucket, key, headers });
    if ([412, 416].includes(response.status) || response.code === "NoSuchKey") return undefined;
    if (response.status >= 300) throw toS3Error(response);
    // Not every S3-compatible server honors If-Match.
    if (unquoteEtag(response.headers.etag) !== etag) return undefined;
    const range = response.headers["content-range"] ?? "bytes 0-";
    if (!range.startsWith(`bytes ${start}-`))
      throw createBadResponseError(`Expected a range from byte ${start}, received "${range}".`);
    return response.body;
  }

  /** Fetches one page of ListObjectsV2, with names relative to `prefix`. A short or empty page may not be the last. */
  async #fetchPage(prefix: string, extraQuery: Record<string, string | undefined>): Promise<StoredPage> {
    const query = { "list-type": "2", "encoding-type": "url", prefix, ...extraQuery };
    const [response, { parseDocument, DomUtils }] = await Promise.all([
      sendS3Request({ method: "GET", bucket: this.bucket, query }),
      importXmlParser(),
    ]);
    if (response.status !== 200) throw toS3Error(response);
    // S3 may send status 200 and then fail, and the parser would auto-close the truncated XML.
    const xml = response.body.toString();
    if (!xml.trimEnd().endsWith("</ListBucketResult>"))
      throw createBadResponseError("A listing was truncated.");
    const result = parseDocument(xml, { xmlMode: true });
    const findElements = (tag: string, parent: Pick<typeof result, "children"> = result) =>
      DomUtils.getElementsByTagName(tag, parent.children);
    const getText = (tag: string, parent?: Pick<typeof result, "children">) =>
      DomUtils.textContent(findElements(tag, parent).slice(0, 1));
    const isEncoded = getText("EncodingType") === "url";
    const parseName = (rawKey: string) => {
      const key = isEncoded ? decodeURIComponent(rawKey.replaceAll("+", " ")) : rawKey;
      if (!key.startsWith(prefix))
        throw createBadResponseError("A listing contained a key outside its prefix.");
      return key.slice(prefix.length);
    };
    const files = findElements("Contents").map((object) => ({
      name: parseName(getText("Key", object)),
      ...toStoredFile(getText("Size", object), getText("ETag", object), getText("LastModified", object)),
    }));
    const directories = findElements("CommonPrefixes").map((element) =>
      parseName(getText("Prefix", element)).slice(0, -1),
    );
    const next = getText("IsTruncated") === "false" ? undefined : getText("NextContinuationToken");
    if (next === "" || Number(getText("KeyCount")) > files.length + directories.length)
      throw createBadResponseError("A listing is missing keys or its continuation token.");
    return { files, folders: directories, next };
  }
}

/** Times are truncated to seconds, since a listing may have more precision than a header. */
function toStoredFile(size?: string, etag?: string, modified = ""): StoredFile {
  const mtimeMs = Math.floor(Date.parse(modified) / 1000) * 1000;
  // Some servers return no ETag for a directory marker.
  return { size: Number(size), etag: unquoteEtag(etag) || (size === "0" ? "empty" : ""), mtimeMs };
}

function unquoteEtag(etag = ""): string {
  return etag.replace(/^(W\/)?"|"$/g, "");
}
