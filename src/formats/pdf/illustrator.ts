import type { Source } from "../../common/source.ts";
import { KiB, MiB } from "../../common/units.ts";
import { withDocument } from "../../engines/pdfium/open.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { getExtension } from "../format.ts";

/**
 * Returns the XMP thumbnail of an Illustrator file that was saved without PDF content. The page of such a file is only
 * a localized notice. Real artwork differs from it even if it is all text, because it is in layers.
 */
export async function readIllustratorThumbnail(
  source: Source,
  context: DecodeContext,
): Promise<Buffer | undefined> {
  const extension = getExtension(source.path);
  const head = await source.read(0, 8 * KiB);
  if (extension !== "ai" && !/CreatorTool(>|=")Adobe Illustrator/.test(head.toString("latin1")))
    return undefined;
  const { extractXmpThumbnail, extractXmp } = await import("../postscript/xmp.ts");
  const xmp = extractXmp(await source.read(0, MiB));
  // A PDF that Illustrator exported has a thumbnail too, and may have no layers.
  const isNative =
    xmp.includes("application/vnd.adobe.illustrator") ||
    extension === "ai" ||
    (extension !== "pdf" && !xmp.includes("application/pdf"));
  const thumbnail = isNative ? extractXmpThumbnail(xmp) : undefined;
  if (!thumbnail) return undefined;
  const isNotice = await withDocument(source, context, (document) =>
    document.withPage(1, (page) => page.isTextOnly()),
  );
  return isNotice ? thumbnail : undefined;
}
