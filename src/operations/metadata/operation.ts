import type { Facts, FileMetadata } from "../../common/metadata.ts";
import { MiB } from "../../common/units.ts";
import type { FileJob } from "../../jobs/job.ts";
import { createFileJob, createFileKey, type Operation, type Output } from "../operation.ts";
import { parseMetadataResult } from "./result.ts";

/** Reads a file's metadata. */
export interface InspectJob extends FileJob<FileMetadata> {
  task: "inspect";
  /** If `false`, the file's GPS location never leaves the child. */
  location: boolean;
}

/** For a format whose metadata reader needs neither its decoder nor its converter. */
const READER_RESOURCES = { workerType: "general", memory: 32 * MiB } as const;

/** @param location Whether to include the GPS position. A result that includes it is not cached. */
export function readMetadata(location = false): Operation<Facts> {
  return async (entry, context) => {
    if (entry.type !== "file") return createUncachedOutput({ format: "folder" });
    const file = await context.detectFile(entry);
    const { size } = entry;
    if ("error" in file)
      return createUncachedOutput({ format: "unknown", size, mime: file.mime ?? "application/octet-stream" });
    const resources = file.format.loadMetadataReader
      ? { ...file.resources, ...READER_RESOURCES }
      : file.resources;
    const output = await context.runStep<InspectJob>({
      file,
      key: createFileKey(entry, "metadata", location),
      cacheName: location ? undefined : "metadata",
      createJob: () => ({ task: "inspect", ...createFileJob(file), resources, location }),
      parseResult: parseMetadataResult,
    });
    return { ...output, value: { format: file.format.name, size, ...output.value } };
  };
}

function createUncachedOutput(value: Facts): Output<Facts> {
  return { value, etag: "", assets: [], source: "generated" };
}
