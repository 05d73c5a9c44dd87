import { ProofsheetError } from "../common/errors.ts";

/** npm does not repair a corrupt package, and skips the binaries if it is configured to omit optional dependencies. */
const install = "npm uninstall proofsheet && npm install --include=optional proofsheet";

/** Creates the error for an engine that is an npm dependency and fails to load. */
function createBrokenPackageError(name: string, cause: unknown): ProofsheetError {
  const message = `The package ${name} cannot be loaded. Install it again (with --global, if it was so installed): ${install}`;
  return new ProofsheetError("converter-missing", message, { install, cause });
}

export function requirePackage<Loaded>(name: string, load: () => Loaded): Loaded {
  try {
    return load();
  } catch (cause) {
    throw createBrokenPackageError(name, cause);
  }
}

export function importPackage<Loaded>(name: string, loading: Promise<Loaded>): Promise<Loaded> {
  return loading.catch((cause) => Promise.reject(createBrokenPackageError(name, cause)));
}
