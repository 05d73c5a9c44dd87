import { createResourceError } from "../common/errors.ts";
import { probeFileDescriptors } from "./resource-probes.ts";

/** Node reads the modules of one import concurrently. */
const IMPORT_DESCRIPTOR_COUNT = 32;

/**
 * Wraps a dynamic import in a long-lived process. Node caches a failed import until the process exits,
 * so the returned function rejects with `busy`, without calling `load`, while file descriptors are exhausted.
 */
export function createLazyImport<Module>(load: () => Promise<Module>): () => Promise<Module> {
  let modulePromise: Promise<Module> | undefined;
  return () => {
    const resource = modulePromise ? undefined : probeFileDescriptors(IMPORT_DESCRIPTOR_COUNT);
    if (resource) return Promise.reject(createResourceError(resource));
    modulePromise ??= load();
    return modulePromise;
  };
}
