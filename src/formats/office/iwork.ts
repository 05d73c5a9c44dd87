import { createEncryptedError } from "../../common/decode-errors.ts";
import { ProofsheetError } from "../../common/errors.ts";
import type { Decoder } from "../../image/decoder.ts";
import { readZipMembers } from "../../parsers/zip.ts";
import { listIworkPreviewNames } from "../archive/names.ts";
import { decodeEmbedded } from "../embedded-image.ts";

export const decodeImage: Decoder["decodeImage"] = async (source, spec, context) => {
  const members = await readZipMembers(source, context.settings.limits);
  const names = [...members.keys()];
  // The password verifier. If it is present, any preview is encrypted too.
  if (names.some((name) => name.endsWith(".iwpv2"))) throw createEncryptedError();
  const [preview] = listIworkPreviewNames(names).flatMap((name) => members.get(name) ?? []);
  if (!preview) throw new ProofsheetError("unsupported", "The document was saved without a preview.");
  return decodeEmbedded(await preview.read(), spec, context);
};
