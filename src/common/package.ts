import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { ProofsheetError } from "./errors.ts";

assertSupportedRuntime();

const { root, manifest } = locatePackage();

export const { version } = manifest;

/** The absolute path of a file that the package ships, such as `dist/child.js`. */
export function resolvePackageFile(path: string): string {
  return join(root, path);
}

/** Child processes run `process.execPath` without a module loader, and use Node's IPC and extra stdio pipes. */
function assertSupportedRuntime(): void {
  const { bun, pnp } = process.versions;
  if (bun) {
    const message =
      "proofsheet does not run on Bun. Run this program with Node.js 20.19 or later, " +
      "or start `npx proofsheet serve` and call it over HTTP.";
    throw new ProofsheetError("converter-missing", message);
  }
  if (pnp) {
    const install = "yarn config set nodeLinker node-modules && yarn install";
    const message = `proofsheet does not support Yarn Plug'n'Play: its child processes need a node_modules directory. Run: ${install}`;
    throw new ProofsheetError("converter-missing", message, { install });
  }
}

/** Resolves the package by its own name, which works from both src/ and dist/. */
function locatePackage(): { root: string; manifest: { version: string } } {
  try {
    const requireModule = createRequire(import.meta.url);
    const manifestPath = requireModule.resolve("proofsheet/package.json");
    return { root: dirname(manifestPath), manifest: requireModule(manifestPath) };
  } catch (cause) {
    const message =
      "proofsheet cannot find its package directory, from which it starts child processes. It cannot be bundled: " +
      'mark it as external (esbuild: --external:proofsheet; Next.js: serverExternalPackages: ["proofsheet"]), ' +
      "and deploy node_modules with the bundle.";
    throw new ProofsheetError("converter-missing", message, { cause });
  }
}
