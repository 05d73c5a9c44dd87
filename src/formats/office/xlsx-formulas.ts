const FORMULA = /<(?:\w+:)?f(?:\s[^<>]*)?>([^<]+)/g;
/** Matches a cell's opening tag and its formula element. */
const CELL_FORMULA = /<((?:\w+:)?c)(\s[^<>]*)?>\s*<((?:\w+:)?f)(?=[\s/>])(?:[^<>]*\/>|[^<>]*>[^<]*<\/\3>)/g;
const WITHOUT_RESULT =
  /<(\w+:)?c(\s[^<>]*)?>\s*<\1f(?:\s[^<>]*?)?(?:\/>|>([^<]*)<\/\1f>)\s*(?:<\1v\s*\/>|<\1v><\/\1v>)?\s*<\/\1c>/g;

/** Libraries that write workbooks omit results, or write zeros and request recalculation. */
export function needsRecalculation(workbook: string, sheet: string): boolean {
  if (sheet.search(FORMULA) < 0) return false;
  return /fullCalcOnLoad="(1|true)"/.test(workbook) || /<\/(\w+:)?f>(?!\s*<(\w+:)?v[^<>/]*>[^<])/.test(sheet);
}

/** Removes placeholder results, so that LibreOffice calculates those formulas. */
export function removePlaceholderResults(sheet: string): string {
  return sheet.replace(/(<\/(?:\w+:)?f>)\s*<((?:\w+:)?v)>0?<\/\2>/g, "$1");
}

/** Removes all formulas. Each cell then shows its saved result, which may depend on rows that the copy lacks. */
export function removeFormulas(xml: string): string {
  return xml.replace(CELL_FORMULA, "<$1$2>");
}

/** Each cell without a saved result then shows its formula, instead of appearing empty. */
export function withFormulasAsText(xml: string): string {
  return xml.replace(WITHOUT_RESULT, (_, prefix = "", attributes = "", formula = "") => {
    // A cell that shares another's formula has no text of its own.
    const text = `<${prefix}is><${prefix}t>=${formula || "…"}</${prefix}t></${prefix}is>`;
    return `<${prefix}c${attributes.replace(/\st=("[^"]*"|'[^']*')/, "")} t="inlineStr">${text}</${prefix}c>`;
  });
}

/** Whether every formula needs only cells in the first `rows` rows of its own sheet. */
export function hasOnlyTopRowReferences(sheet: string, rows: number): boolean {
  return [...sheet.matchAll(FORMULA)].every(([, formula = ""]) => {
    const remainder = formula
      .replace(/&quot;/g, '"')
      .replace(/"[^"]*"|&\w+;|\b(TRUE|FALSE)\b|\b(?!INDIRECT|OFFSET)[A-Z.\d]+\(/g, " ")
      .replace(/\$?\b[A-Z]{1,2}\$?(\d+)\b:?/g, (cell, row) => (Number(row) <= rows ? " " : cell));
    // Anything remaining is a defined name, another sheet or an entire row or column.
    return !/[\p{L}!:[]/u.test(remainder);
  });
}
