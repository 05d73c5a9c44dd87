import { ProofsheetError } from "../common/errors.ts";
import { type Box, canCover, fitInside, type Size } from "../common/geometry.ts";
import { createPageNotFoundError, type Raster } from "../common/image-spec.ts";
import type { DiskFile } from "../common/source.ts";
import { getConverterInputPath } from "../platform/pass-fd.ts";
import type { EngineContext } from "./context.ts";
import { readPnmHeader } from "./pnm.ts";
import { runProgram } from "./process.ts";
import { getInstallCommand } from "./programs.ts";

const OUTPUT_ERROR_EXIT_CODE = 2;

// Messages quote names from the PDF, with newlines escaped. Each pattern is therefore anchored to a line's start.
const MISSING_CMAP = /^Syntax Error(?: \(\d+\))?: Missing language pack/m;
const MISSING_FONT = /^Syntax Error(?: \(\d+\))?: Couldn't find a font for/m;
const PAGE_OUT_OF_RANGE = /^Wrong page range given: .* can not be after the last page \(([1-9]\d*)\)/m;
const ENCRYPTED =
  /^[A-Za-z ]+(?: \(\d+\))?: (Incorrect password|(Couldn't find the '|Unsupported version\/revision ).* security handler)/m;

/** Renders the oriented crop box of `page`, large enough to fill `box`. */
export async function renderPage(
  file: DiskFile,
  page: number,
  box: Box,
  context: EngineContext,
): Promise<Raster> {
  const render = (size: Size) => runPdftoppm(file, page, Math.max(size.width, size.height), context);
  // Querying the page's aspect ratio would cost a second run, which only `box.cover` can require.
  const raster = await render(box);
  if (box.cover && !canCover(raster, box.cover)) return render(fitInside(raster, box, { enlarge: true }));
  // Poppler rounds up, and resampling the entire page to remove that one row would blur it.
  if (box.cover || raster.height !== box.height + 1) return raster;
  const data = raster.data.subarray(0, raster.width * box.height * raster.channels);
  return { ...raster, height: box.height, data };
}

async function runPdftoppm(file: DiskFile, page: number, maxSide: number, context: EngineContext) {
  const path = getConverterInputPath(file);
  const args = ["-f", page, "-l", page, "-cropbox", "-scale-to", maxSide, path].map(String);
  const { exitCode, stdout, stderr } = await runProgram("pdftoppm", args, context, { input: file });
  // Poppler omits the text whose character map is missing, and exits with 0.
  if (MISSING_CMAP.test(stderr)) {
    const install = getInstallCommand("pdftoppm");
    const message = `Poppler lacks the character maps for this page's text. Install them with: ${install}`;
    throw new ProofsheetError("converter-missing", message, { install, detail: stderr });
  }
  // On Windows, Poppler finds a font only by name, and otherwise renders nothing or the wrong glyphs.
  if (MISSING_FONT.test(stderr)) {
    const message = "This PDF does not embed its font, and Poppler does not find that font installed.";
    throw new ProofsheetError("converter-missing", message, { detail: stderr });
  }
  const header = readPnmHeader(stdout);
  if (exitCode === 0 && header) {
    const { length, ...layout } = header;
    return { ...layout, data: stdout.subarray(length) };
  }
  if (exitCode === OUTPUT_ERROR_EXIT_CODE) throw new Error(`pdftoppm could not write its output: ${stderr}`);
  const pageCount = PAGE_OUT_OF_RANGE.exec(stderr)?.[1];
  if (pageCount) throw createPageNotFoundError(page, Number(pageCount));
  // Poppler exits with 1 for both encrypted and corrupt files.
  if (ENCRYPTED.test(stderr))
    throw new ProofsheetError("encrypted", "The PDF needs a password.", { detail: stderr });
  throw new ProofsheetError("corrupt", "The PDF is corrupt or truncated.", { detail: stderr });
}
