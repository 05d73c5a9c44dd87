import iconv from "iconv-lite";
import { expect, test } from "vitest";
import { extractTableRows, parseRows } from "../../src/formats/text/table.ts";
import { measureTextBounds, useServer } from "./support.js";

const { fetchThumbnail, hashThumbnail } = useServer();
const rows = [
  ["name", "city", "amount"],
  ["Jürgen", "Köln", "1234.50"],
  ["Zoë", "São Paulo", "12.25"],
  ["Ann", "Leeds", "7"],
];
const serializeRows = (delimiter, formatCell = (text) => text) =>
  rows.map((row) => `${row.map(formatCell).join(delimiter)}\n`).join("");
const referenceCsv = serializeRows(",");
const parseTable = (text) => extractTableRows(parseRows(text, 30), 30);

test.each([
  ["semicolons", serializeRows(";")],
  ["tabs", serializeRows("\t")],
  ["pipes", serializeRows("|")],
  ["quotes", serializeRows(",", (text) => `"${text}"`)],
  ["spaces before quotes", serializeRows(", ", (text) => `"${text}"`)],
  ["a sep= line", `sep=;\n${serializeRows(";")}`],
  ["CRLF", referenceCsv.replaceAll("\n", "\r\n")],
  ["CR", referenceCsv.replaceAll("\n", "\r")],
  ["blank rows", `\n${referenceCsv.replaceAll("\n", "\n,,\n \n")}`],
  ["a padded title", `Sales report,,\n,,\n${referenceCsv}`],
  ["a title with a comma", `Sales, by city\n\n${serializeRows(";")}`],
  ["export notes", `# Exported: today\n# Source: till\n${referenceCsv}`],
  ["a short note of two cells", `Exported,today\n\n${referenceCsv}`],
  ["empty columns", referenceCsv.replaceAll("\n", ",,,\n")],
  ["a quoted newline", referenceCsv.replace("São Paulo", '"São\nPaulo"')],
  ["a stray NUL", referenceCsv.replace("Ann", "Ann\0")],
  ["windows-1252", iconv.encode(referenceCsv, "win1252")],
  ["UTF-16", iconv.encode(serializeRows("\t"), "utf16le", { addBOM: true })],
])("a CSV with %s renders the same as the reference file", async (_, content) => {
  expect(await hashThumbnail("A.CSV", content)).toBe(await hashThumbnail("a.csv", referenceCsv));
});

test.each([
  [referenceCsv, rows],
  [
    "1,5;2,5\n3,5;4,5",
    [
      ["1,5", "2,5"],
      ["3,5", "4,5"],
    ],
  ],
  [
    'a,b\n1,"x;y;z"\n2,"say ""hi"""',
    [
      ["a", "b"],
      ["1", "x;y;z"],
      ["2", 'say "hi"'],
    ],
  ],
  [
    ",value\n0,7",
    [
      ["", "value"],
      ["0", "7"],
    ],
  ],
  ["price\n1,50\n2,25", [["price"], ["1,50"], ["2,25"]]],
  [
    "a,b\n1,2,3\n4,5,6",
    [
      ["a", "b", ""],
      ["1", "2", "3"],
      ["4", "5", "6"],
    ],
  ],
])("table parsing reads %j", (text, expected) => {
  expect(parseTable(text)).toEqual(expected);
});

test("numbers are right-aligned on their decimal separator", async () => {
  const image = await fetchThumbnail("a.csv", "n\n8.25\n8\n8888");
  const [fraction, integer, long] = await Promise.all(
    [1, 2, 3].map((row) => measureTextBounds(image, row * 20, row * 20 + 20)),
  );
  expect(integer.left).toBeGreaterThan(300);
  expect(Math.abs(fraction.left - integer.left)).toBeLessThanOrEqual(1);
  expect(Math.abs(long.right - integer.right)).toBeLessThanOrEqual(1);
});

test("a table with thousands of columns renders only the first ones", async () => {
  const createWideCsv = (columnCount) =>
    `${Array.from({ length: columnCount }, (_, index) => `c${index}`)}\n`.repeat(14);
  expect(await hashThumbnail("a.csv", createWideCsv(2500))).toBe(
    await hashThumbnail("a.csv", createWideCsv(60)),
  );
});
