import { pathToFileURL } from "node:url";
import { throwCorruptError } from "../common/decode-errors.ts";
import {
  asProofsheetError,
  getErrorMessage,
  httpStatusByCode,
  type PlainError,
  ProofsheetError,
} from "../common/errors.ts";
import type { PictureSpec } from "../common/image-spec.ts";
import type { Source } from "../common/source.ts";
import { GiB, MiB } from "../common/units.ts";
import type { DecodeContext } from "../image/decoder.ts";
import type { Format } from "./format.ts";

/** The default export of a module named in the `formats` setting. */
export interface UserFormat
  extends Pick<Format, "name" | "version" | "matches">,
    Partial<Pick<Format, "maxBytes" | "deadlineMs" | "memory" | "themed" | "laidOut" | "paged">> {
  /**
   * Draws the file. Runs in a child process.
   * @param source The file to draw.
   * @param spec The requested image, with defaults filled in.
   * @param context What the format may do besides reading `source`.
   * @returns An encoded image that sharp reads: PNG, JPEG, WebP, SVG and so on.
   */
  draw(source: Source, spec: PictureSpec, context: DecodeContext): Uint8Array | Promise<Uint8Array>;
}

const defaults = {
  maxBytes: GiB,
  deadlineMs: 30_000,
  memory: 64 * MiB,
  themed: false,
  laidOut: true,
  paged: false,
};
const required = { name: "string", version: "number", matches: "function", draw: "function" };

export async function loadUserFormat(module: string): Promise<Format> {
  const createFormatError = (problem: string) =>
    new ProofsheetError("bad-request", `The format ${module} ${problem}.`);
  const url = /^(file|data):/.test(module) ? module : pathToFileURL(module).href;
  const defaultExport = await import(url).then(
    (exports: { default?: Record<string, unknown> }) => exports.default ?? {},
    (error) => Promise.reject(createFormatError(`cannot be loaded: ${getErrorMessage(error)}`)),
  );
  for (const [key, type] of Object.entries(required)) {
    if (typeof defaultExport[key] !== type)
      throw createFormatError(`needs a default export whose "${key}" is a ${type}`);
  }
  const unknownKey = Object.keys(defaultExport).find((key) => !(key in required || key in defaults));
  if (unknownKey) throw createFormatError(`has an unknown property "${unknownKey}"`);

  const format = defaultExport as unknown as UserFormat;
  return {
    ...defaults,
    ...format,
    label: format.name,
    extensions: {},
    workerType: "custom",
    canLoadAssets: () => true,
    matches: (sniff) => callUser(() => format.matches(sniff)),
    async load() {
      const { sharp } = await import("../engines/sharp.ts");
      // `draw` may return any image that sharp reads.
      sharp.unblock({ operation: ["VipsForeignLoad"] });
      return {
        async decodeImage(source, spec, context) {
          const options = { autoOrient: true, limitInputPixels: context.settings.limits.pixels };
          const image = sharp(await callUser(() => format.draw(source, spec, context)), options);
          return { image, ...(await image.metadata().catch(throwCorruptError)).autoOrient };
        },
      };
    },
  };
}

/** Only an error with a proofsheet error code describes the file. Any other is a bug in the format's code. */
async function callUser<Result>(callback: () => Result | Promise<Result>): Promise<Result> {
  try {
    return await callback();
  } catch (error) {
    const { code, message, detail, install } = Object(error) as PlainError;
    if (error instanceof ProofsheetError || !Object.hasOwn(httpStatusByCode, code))
      throw asProofsheetError(error);
    throw new ProofsheetError(code, message, { detail, install, cause: error });
  }
}
