import { GiB } from "../../common/units.ts";
import { defineExtensions, documentDefaults, type Format, type Sniff } from "../format.ts";

export const eps: Format = {
  ...documentDefaults,
  name: "eps",
  label: "EPS, and Illustrator up to version 8",
  extensions: defineExtensions("document", { "application/postscript": "eps epsf epsi" }),
  version: 1,
  matches: isEps,
  maxBytes: 4 * GiB,
  sample: "figure.eps",
  load: () => import("./eps.ts"),
};

function isEps({ head, type, extension }: Sniff): boolean {
  if (type === "eps") return true;
  const start = head.toString("latin1", 0, 1024);
  // Printer drivers put a control code or a job header first.
  if (extension === "ai" || Object.hasOwn(eps.extensions, extension)) return /%!PS|(^|[^ -~])%!/.test(start);
  return /^%!PS-Adobe-[\d.]+\s+(EPSF|%%Creator: Adobe Illustrator)/.test(start);
}
