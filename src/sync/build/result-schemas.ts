// A child is untrusted, so each of its results must match one of these schemas.
import { isDeepStrictEqual } from "node:util";
import * as z from "zod/mini";
import type { Size } from "../../common/geometry.ts";
import { MAX_TEXT_LENGTH } from "../../common/metadata.ts";
import { type Ladder, listImageRenditions, toAnimationLadder } from "../manifest/ladder.ts";
import { type Manifest, SHA256_PATTERN } from "../manifest/manifest.ts";
import { listVideoFiles } from "../manifest/presets.ts";
import { listRetainedFields, type RetainedMetadata } from "../manifest/retained-fields.ts";
import { type EncodeRequest, MAX_INLINE_BYTES } from "../tasks/encoder-types.ts";

const dimension = z.int().check(z.positive());
const sanitizedText = z.string().check(z.maxLength(MAX_TEXT_LENGTH), z.regex(/^[\P{Cc}\n]+$/u));

export const booleanSchema = z.boolean();

export const pixelsSchema = z.optional(
  z.strictObject({ width: dimension, sha256: z.string().check(z.regex(SHA256_PATTERN)) }),
);

/** Rejects a field that is not in `keep`. */
export function createMetadataSchema(keep: Ladder["keep"]): z.ZodMiniType<RetainedMetadata> {
  return z.strictObject(
    Object.fromEntries(listRetainedFields(keep).map((field) => [field, z.optional(sanitizedText)])),
  );
}

/** Accepts exactly the file names that `request` requires for the reported size, so the child cannot choose a name. */
export function createEncodeSchema(kind: Manifest["kind"], request: EncodeRequest) {
  const { ladder, existingFiles, outputDirectory } = request;
  const listFileSets = (size: Size) =>
    kind === "video"
      ? [listVideoFiles(size, ladder)]
      : [ladder, toAnimationLadder(ladder)].map((variant) =>
          listImageRenditions(size, variant).map(({ file }) => file),
        );
  const data = outputDirectory ? z.optional(z.never()) : z.instanceof(Uint8Array);
  const outputSchema = z
    .strictObject({
      width: dimension,
      height: dimension,
      duration: z.optional(kind === "video" ? z.number().check(z.nonnegative()) : z.never()),
      pixels: pixelsSchema,
      placeholder: z.string().check(z.regex(/^[A-Za-z0-9+/]{6,64}={0,2}$/)),
      exceededLimit: z.optional(z.enum(["webp", "memory"])),
      metadata: createMetadataSchema(ladder.keep),
      renditions: z.array(z.strictObject({ file: z.string(), width: dimension, height: dimension, data })),
    })
    .check(
      z.refine((output) => {
        const files = output.renditions.map(({ file }) => file);
        const isNew = (file: string) => !existingFiles.includes(file);
        return listFileSets(output).some((allowed) => isDeepStrictEqual(files, allowed.filter(isNew)));
      }, "Expected the file names of the ladder."),
      z.refine(
        ({ renditions }) =>
          renditions.reduce((sum, { data }) => sum + (data?.length ?? 0), 0) <= MAX_INLINE_BYTES,
        `Expected at most ${MAX_INLINE_BYTES} bytes of renditions.`,
      ),
    );
  return outputDirectory ? outputSchema : z.union([z.literal("needs-directory"), outputSchema]);
}
