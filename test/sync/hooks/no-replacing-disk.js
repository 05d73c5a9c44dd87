// Simulates sshfs and Windows shares: a rename onto an existing directory fails with EPERM.
import { statSync } from "node:fs";
import { noopFormat, patchFsCalls } from "./intercept.js";

patchFsCalls(["renameSync"], (_name, [, to]) => {
  if (statSync(to, { throwIfNoEntry: false })?.isDirectory())
    throw Object.assign(new Error("EPERM: operation not permitted"), { code: "EPERM", syscall: "rename" });
});

export default noopFormat;
