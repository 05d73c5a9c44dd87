import { expect, test } from "vitest";
import { respondCompressed } from "../../src/server/compression.ts";
import { hasEtag, type RequestContext } from "../../src/server/http.ts";

const createRequest = (header?: string) =>
  ({ node: {}, getHeader: () => header }) as unknown as RequestContext;

test.each([
  ['"a"', true],
  ['"b", W/"a"', true],
  ['"ab"', false],
  ["*", false],
  [undefined, false],
])("hasEtag for If-None-Match: %s returns %s", (header, expected) => {
  expect(hasEtag(createRequest(header), '"a"')).toBe(expected);
});

test.each([
  ["br, gzip;q=0.5", "gzip"],
  ["gzip;q=0, *", null],
  ["br", null],
  [undefined, null],
])("respondCompressed for Accept-Encoding: %s uses the encoding %s", async (header, expected) => {
  const response = await respondCompressed(createRequest(header), "x".repeat(2000), {});
  expect(response.headers.get("content-encoding")).toBe(expected);
});
