import { ProofsheetError } from "../common/errors.ts";
import { createParameterError } from "../common/parameter-error.ts";
import type { FormatSettings } from "../config/settings.ts";
import { archive, artwork, zip } from "./archive/descriptors.ts";
import { audio } from "./audio/descriptors.ts";
import { comic, epub, fb2, fbz, mobi } from "./book/descriptors.ts";
import { font } from "./font/descriptors.ts";
import { defineExtensions, type FileType, type Format, getExtension } from "./format.ts";
import { imageFormats } from "./image/descriptors.ts";
import { email, mailbox, outlook } from "./mail/descriptors.ts";
import { drawing, iwork, legacy, office } from "./office/descriptors.ts";
import { pdf } from "./pdf/descriptors.ts";
import { eps } from "./postscript/descriptors.ts";
import { textFormats } from "./text/descriptors.ts";
import { loadUserFormat } from "./user-format.ts";
import { video } from "./video/descriptors.ts";
import { webFormats } from "./web/descriptors.ts";

/** The first match wins: an Office file is also a ZIP archive, and an HTML page is also text. */
export const builtInFormats: Format[] = [
  ...imageFormats,
  drawing,
  legacy,
  video,
  audio,
  pdf,
  eps,
  outlook,
  office,
  ...webFormats,
  mailbox,
  email,
  epub,
  fb2,
  fbz,
  mobi,
  iwork,
  artwork,
  comic,
  zip,
  archive,
  font,
  ...textFormats,
];

/** No format decodes these, but `sync` reports such a photo as failed, and the browse page has an icon for each. */
const unsupportedImageTypes = defineExtensions("image", {
  "image/jxr": "jxr wdp",
  "image/x-dcraw": "x3f mrw",
});

/** If formats share an extension the later one wins, so `.ts` is TypeScript and not video. */
export const typesByExtension = new Map<string, FileType>(
  [unsupportedImageTypes, ...builtInFormats.map(({ extensions }) => extensions)].flatMap(Object.entries),
);

/** Returns the type that the extension of `path` suggests. Only detection determines the actual format. */
export function getTypeByExtension(path: string): FileType | undefined {
  return typesByExtension.get(getExtension(path));
}

/** Whether a file's name suggests a photo or a video. An SVG is neither. */
export function isNamedAsMedia(path: string): boolean {
  const { kind, mime } = getTypeByExtension(path) ?? {};
  return kind === "video" || (kind === "image" && mime !== "image/svg+xml");
}

/** User formats come first, so that they can override a built-in format. */
export async function loadFormats(settings: FormatSettings): Promise<Format[]> {
  const formats = [...(await Promise.all(settings.formats.map(loadUserFormat))), ...builtInFormats];
  const names = formats.map(({ name }) => name);
  const { sourceBytes, deadlineMs } = settings.limits;
  for (const [limit, limitsByFormat] of Object.entries({ sourceBytes, deadlineMs })) {
    const unknownName = Object.keys(limitsByFormat).find((name) => name !== "*" && !names.includes(name));
    if (unknownName)
      throw createParameterError(`a key of limits.${limit}`, `one of ${names.join(", ")}`, unknownName);
  }
  const duplicateName = names.find((name, index) => names.indexOf(name) !== index);
  if (duplicateName) throw new ProofsheetError("bad-request", `Two formats are named "${duplicateName}".`);
  return formats;
}
