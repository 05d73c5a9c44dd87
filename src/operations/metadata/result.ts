import * as z from "zod/mini";
import { type FileMetadata, MAX_TEXT_LENGTH } from "../../common/metadata.ts";
import { builtInFormats } from "../../formats/table.ts";
import { assertValidResult } from "../result.ts";

/** The types in which a browser may run scripts. */
const SCRIPTABLE_MIME = /^(?:text|multipart)\/|[/+]xml\b|script\b/i;

/** Lazy, since `thumbnail()` loads this module. The fields are in output order. */
const metadataSchema = z.lazy(() => {
  // Text is printed to terminals, so it must have no control characters but line feeds.
  const text = z.optional(z.string().check(z.maxLength(MAX_TEXT_LENGTH), z.regex(/^[\P{Cc}\n]*$/u)));
  const quantity = z.optional(z.number().check(z.gte(0)));
  const createAngleSchema = (maxDegrees: number) => z.number().check(z.gte(-maxDegrees), z.lte(maxDegrees));
  return z.object({
    mime: z.optional(z.string().check(z.regex(/^\w{1,20}\/[\w.+-]{1,127}(?:; codecs=\w{1,20})?$/))),
    width: quantity,
    height: quantity,
    pages: quantity,
    duration: quantity,
    takenAt: text,
    title: text,
    caption: text,
    author: text,
    copyright: text,
    camera: text,
    videoCodec: text,
    audioCodec: text,
    location: z.optional(z.object({ latitude: createAngleSchema(90), longitude: createAngleSchema(180) })),
  } satisfies Record<keyof FileMetadata, z.ZodMiniType>);
});

/** Returns a copy of `value` that has only the fields of `FileMetadata`. */
export function parseMetadataResult(
  value: unknown,
  job: { format: string; location: boolean },
): FileMetadata {
  const metadata = metadataSchema.parse(value);
  assertValidResult(job.location || !metadata.location, "location");
  // A host may serve the file with `mime` as its Content-Type.
  const { mime = "" } = metadata;
  assertValidResult(!SCRIPTABLE_MIME.test(mime) || isDeclaredMime(mime, job.format), "mime");
  return metadata;
}

function isDeclaredMime(mime: string, formatName: string): boolean {
  return builtInFormats.some(
    ({ name, extensions }) =>
      name === formatName && Object.values(extensions).some((fileType) => fileType.mime === mime),
  );
}
