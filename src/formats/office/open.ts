import type { PictureSpec } from "../../common/image-spec.ts";
import type { Source } from "../../common/source.ts";
import { KiB } from "../../common/units.ts";
import type { SanitizedDocument } from "../../engines/libreoffice/request.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { isCompound } from "../../parsers/compound-names.ts";
import { isZip } from "../archive/kinds.ts";
import { getExtension } from "../format.ts";
import { openCompound, openRawStream } from "./compound.ts";
import { createCorruptDocumentError, type OfficeDocument } from "./document.ts";
import { openFlat } from "./flat.ts";
import { detectImportKind } from "./imports.ts";
import { openOdf } from "./odf.ts";
import { openOoxml } from "./ooxml.ts";
import { Package } from "./package.ts";
import { openRtf } from "./rtf.ts";
import { isRawOfficeStream } from "./signatures.ts";

export async function openDocument(source: Source, context: DecodeContext): Promise<OfficeDocument> {
  const bytes = await source.read(0, 8 * KiB);
  const head = bytes.toString("latin1", 0, 64);
  const zip = isZip(bytes) ? await Package.open(source, context) : undefined;
  const zipNames = async () => zip?.names ?? [];
  const kind = await detectImportKind({
    head: bytes,
    extension: getExtension(source.path),
    source,
    zipNames,
  });
  if (kind) return (await import("./imported.ts")).openImport(kind, source, zip, context);
  if (isCompound(bytes)) return openCompound(source, context);
  if (head.includes("{\\rtf")) return openRtf(source, context);
  if (isRawOfficeStream(bytes)) return openRawStream(source, context);
  if (/^[\s\xef\xbb\xbf\xfe\xff]*</.test(head.replaceAll("\0", ""))) return openFlat(source, context);
  if (!zip) throw createCorruptDocumentError();
  return zip.has("[Content_Types].xml") ? openOoxml(zip, context) : openOdf(zip, context);
}

/** Returns a copy whose first page is `spec.page`. */
export async function createTrimmedCopy(
  document: OfficeDocument,
  spec: PictureSpec,
): Promise<SanitizedDocument> {
  // Enough rows of the smallest typical height to fill the box.
  const sheet = await document.trim(Math.ceil(spec.box.height / spec.density / 4), spec.page);
  return { ...(await document.sanitize()), sheets: sheet && [sheet] };
}

export async function createFullCopy(document: OfficeDocument): Promise<SanitizedDocument> {
  const sheets = await document.prepareAllSheets?.();
  return { ...(await document.sanitize()), sheets, needsAllPages: true };
}
