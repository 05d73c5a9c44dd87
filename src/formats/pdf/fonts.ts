import { ProofsheetError } from "../../common/errors.ts";
import type { EngineContext } from "../../engines/context.ts";
import { findProgram, getInstallCommand } from "../../engines/programs.ts";
import { sharp } from "../../engines/sharp.ts";
import { getPackageInstallCommand, NOTO_FONTS } from "../../platform/packages.ts";

const FONTS = { ...NOTO_FONTS, brew: "--cask font-noto-sans-cjk" };
/** Unicode leaves this code unassigned, so no font has it. */
const UNASSIGNED_CHARACTER = "\u0378";

const supportedLetters = new Set<string>();

/** Throws unless Poppler and the system's fonts can render `characters`, whose font the file does not embed. */
export async function requireFontsFor(characters: string[], { settings }: EngineContext): Promise<void> {
  if (!findProgram("pdftoppm", settings))
    throw createMissingFontError("Poppler", getInstallCommand("pdftoppm"));
  // Poppler does not report missing glyphs. The first and last letters represent the page's scripts.
  const letters = characters.filter((character) => /\p{L}/u.test(character)).sort();
  for (const letter of [letters[0], letters.at(-1)]) {
    if (!letter || supportedLetters.has(letter)) continue;
    const [size, missingGlyphSize] = await Promise.all([letter, UNASSIGNED_CHARACTER].map(measureGlyph));
    if (size === missingGlyphSize)
      throw createMissingFontError("one for its script", getPackageInstallCommand(FONTS));
    supportedLetters.add(letter);
  }
}

/** Pango uses the same fonts as Poppler, and renders a fixed-size box for any letter that none of them has. */
async function measureGlyph(text: string): Promise<string> {
  const { width, height } = await sharp({ text: { text, font: "sans 100" } }).metadata();
  return `${width}x${height}`;
}

function createMissingFontError(dependencyName: string, install: string): ProofsheetError {
  const message = `This PDF does not embed its font, and ${dependencyName} is not installed. Install it with: ${install}`;
  return new ProofsheetError("converter-missing", message, { install });
}
