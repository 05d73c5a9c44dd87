import { randomUUID } from "node:crypto";
import { closeSync, openSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ProofsheetError } from "../common/errors.ts";
import { type PictureSpec, resolveImageSpec } from "../common/image-spec.ts";
import type { DiskFile, Source } from "../common/source.ts";
import type { DecodeContext, DecodedImage } from "../image/decoder.ts";
import { createDiskFile } from "../platform/pass-fd.ts";
import { detectFormat } from "./detect.ts";
import { imageFormats } from "./image/descriptors.ts";

/** Decodes an image embedded in another file, such as a cover. SVG is excluded, since it may link to other files. */
export async function decodeEmbedded(
  bytes: Uint8Array,
  { box }: Pick<PictureSpec, "box">,
  context: DecodeContext,
): Promise<DecodedImage> {
  const source = createMemorySource(bytes, context.tempDir);
  const format = await detectFormat(source, imageFormats, context.settings).catch((error) => {
    if (error.code !== "unsupported") throw error;
    throw new ProofsheetError("unsupported", "The embedded image's format is not supported.");
  });
  const { decodeImage } = await format.load();
  // The caller retains `bytes` in addition to the decoder's copy.
  const reserveMemory: DecodeContext["reserveMemory"] = (requiredBytes, imageInfo) =>
    context.reserveMemory(requiredBytes + bytes.length, imageInfo);
  const spec = { ...resolveImageSpec({}), box };
  return decodeImage(source, spec, { ...context, reserveMemory }).finally(source.close);
}

/** Renders an SVG embedded in another file. librsvg follows no links when it reads from memory. */
export async function decodeEmbeddedSvg(bytes: Uint8Array, spec: PictureSpec, context: DecodeContext) {
  const { decodeImage } = await import("./web/svg.ts");
  const source = createMemorySource(bytes, context.tempDir);
  return decodeImage(source, spec, context).finally(source.close);
}

let tempFileCount = 0;

/**
 * Wraps `bytes` in a `Source`. A temporary file is written only if a decoder needs an fd or a path, as the TIFF decoder
 * does.
 */
function createMemorySource(bytes: Uint8Array, tempDir: string): Source {
  let file: DiskFile | undefined;
  function writeTempFile() {
    const path = join(tempDir, `embedded-${tempFileCount++}`);
    writeFileSync(path, bytes);
    return createDiskFile(openSync(path, "r"), path);
  }
  // Returns a copy, since a decoder may modify the buffer or transfer it to a thread.
  const readSync = (position: number, length: number) =>
    Buffer.from(new Uint8Array(bytes.subarray(position, position + length)).buffer);
  return {
    path: "embedded",
    changeToken: randomUUID(),
    size: bytes.length,
    mtimeMs: 0,
    get file() {
      file ??= writeTempFile();
      return file;
    },
    async onDisk() {
      file ??= writeTempFile();
      return file;
    },
    read: async (position, length) => readSync(position, length),
    readSync,
    isUnchanged: async () => true,
    close() {
      if (!file) return;
      closeSync(file.fd);
      rmSync(file.location, { force: true });
    },
  };
}
