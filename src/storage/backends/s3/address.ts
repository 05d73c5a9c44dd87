import { ProofsheetError } from "../../../common/errors.ts";
import { createLazyImport } from "../../../platform/lazy-import.ts";
import type { ExtendedStorage } from "../../object-store.ts";

const importStore = createLazyImport(() => import("./store.ts"));

export function isS3Address(text: string): boolean {
  return /^s3:\/\//i.test(text);
}

/** As in the AWS CLI, the key is literal, with no percent-decoding. */
export function splitS3Address(address: string): { bucket: string; key: string } {
  const [, bucket, key = ""] = /^s3:\/\/([a-z0-9][\w.-]*)(?:\/(.*))?$/is.exec(address) ?? [];
  if (!bucket) throw new ProofsheetError("bad-request", "An S3 URL must have the form s3://bucket/prefix.");
  return { bucket, key };
}

/** Creates a store for the tree under `address`. The S3 client is loaded by the first call. */
export function createS3Store(address: string): ExtendedStorage {
  const { bucket, key } = splitS3Address(address);
  const prefix = key === "" || key.endsWith("/") ? key : `${key}/`;
  let store: import("./store.ts").S3Store | undefined;
  const loadStore = async () => {
    const { S3Store } = await importStore();
    store ??= new S3Store(bucket, prefix);
    return store;
  };
  return {
    name: `s3://${bucket}/${prefix}`.slice(0, -1),
    stat: async (path) => (await loadStore()).stat(path),
    list: async (directory, cursor) => (await loadStore()).list(directory, cursor),
    listAll: async () => (await loadStore()).listAll(),
    read: async (path, range) => (await loadStore()).read(path, range),
  };
}
