import type { Service, ServiceOptions } from "./server/service.ts";

export { type ErrorCode, ProofsheetError } from "./common/errors.ts";
export type { PictureRequest, PictureSpec, PictureType, Theme } from "./common/image-spec.ts";
export type { Facts } from "./common/metadata.ts";
export type { Source } from "./common/source.ts";
export type { Bytes, Options } from "./config/settings.ts";
export type { Sniff } from "./formats/format.ts";
export type { UserFormat } from "./formats/user-format.ts";
export type { DecodeContext } from "./image/decoder.ts";
export {
  type Input,
  type InspectOptions,
  inspect,
  type ThumbnailOptions,
  thumbnail,
  thumbnails,
} from "./library/thumbnail.ts";
export type { Thumbnail } from "./operations/thumbnail/operation.ts";
export type { Service, ServiceOptions } from "./server/service.ts";
export { type SignOptions, signUrl } from "./server/signature.ts";
export type { Storage, StoredFile, StoredPage } from "./storage/object-store.ts";
export type { LadderOptions } from "./sync/manifest/ladder-options.ts";
export type { SyncProgress } from "./sync/progress.ts";
export type { FileResult, Outcome, SyncSummary } from "./sync/report.ts";
export { type SyncOptions, sync } from "./sync/sync.ts";

/**
 * Creates a long-lived service for one directory.
 * @param options The root to serve, and the settings.
 * @returns The service. Call `close` to stop its child processes.
 * @throws {ProofsheetError} `bad-request` if `options` is invalid.
 */
export async function createService(options: ServiceOptions): Promise<Service> {
  // A program that only makes thumbnails or syncs never loads the HTTP packages.
  return (await import("./server/service.ts")).createService(options);
}
