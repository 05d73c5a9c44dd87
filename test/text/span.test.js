import { expect, test } from "vitest";
import { countColumns, truncateText } from "../../src/text/span.ts";

test.each([
  ["abc", 3],
  ["東京한글", 8],
  ["ｶﾅＡ", 4],
  ["✅⭐🚀", 6],
  ["e\u0301\u200d", 1],
])("countColumns(%j) returns %i", (text, columns) => {
  expect(countColumns(text)).toBe(columns);
});

test("truncateText omits a wide character that does not fit", () => {
  expect(truncateText("✅🚀東", 5)).toBe("✅🚀");
});
