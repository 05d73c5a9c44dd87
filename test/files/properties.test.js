import { posix } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { getNameFromSortKey, getSortKey } from "../../src/common/natural-sort.ts";
import { formatBytes, parseBytes } from "../../src/common/units.ts";
import { normalizePath } from "../../src/storage/paths.ts";
import { createGlobMatcher } from "../../src/storage/policy/globs.ts";
import { Policy } from "../../src/storage/policy/policy.ts";
import { createTempDirectory } from "../support/files.js";

const nameArbitrary = fc
  .string({ unit: "binary", minLength: 1 })
  .filter((text) => !/[/\0]|^\.\.?$/.test(text));
const segmentArbitrary = fc.oneof(nameArbitrary, fc.constantFrom("", ".", "..", "...", "..\n", "a"));

test("normalizePath matches posix.normalize, and throws if the path leaves the root", () => {
  fc.assert(
    fc.property(fc.array(segmentArbitrary, { maxLength: 8 }), (segments) => {
      const path = segments.join("/");
      const expected = posix.normalize(path).replace(/(?<=.)\/$/s, "");
      if (/^(\/|\.\.(\/|$))/.test(expected)) expect(() => normalizePath(path)).toThrow("outside");
      else expect(normalizePath(path)).toBe(expected);
    }),
    { numRuns: 2000 },
  );
});

test("isDenied is true for every path under a denied name, at any depth", () => {
  const policy = new Policy({
    root: createTempDirectory(),
    policy: { deny: ["*.secret"], hidden: true },
  }).getSnapshot();
  const deniedNameArbitrary = fc.oneof(
    fc.constantFrom(".ssh", ".ENV", ".git"),
    nameArbitrary.map((text) => `${text}.Secret`),
  );
  fc.assert(
    fc.property(
      fc.array(nameArbitrary),
      deniedNameArbitrary,
      fc.array(nameArbitrary),
      (ancestors, deniedName, descendants) => {
        expect(policy.isDenied([...ancestors, deniedName, ...descendants].join("/"))).toBe(true);
      },
    ),
    { numRuns: 1000 },
  );
});

test("createGlobMatcher matches the same names as the equivalent regular expression", () => {
  const createStringArbitrary = (...units) =>
    fc.string({ unit: fc.constantFrom(...units), minLength: 1, maxLength: 7 });
  const patternsByToken = { "*": ".*", "?": ".", "[!a]": "[^a]" };
  fc.assert(
    fc.property(
      fc.array(fc.constantFrom("a", "b", "*", "?", "[!a]", "[a-b]"), { minLength: 1 }),
      createStringArbitrary("a", "b", "c"),
      (tokens, name) => {
        const expected = new RegExp(
          `^${tokens.map((token) => patternsByToken[token] ?? token).join("")}$`,
        ).test(name);
        expect(createGlobMatcher([`/${tokens.join("")}`])(name)).toBe(expected);
      },
    ),
    { numRuns: 3000 },
  );
  const paths = ["a/c", "a/b/b/c", "x/a/c", "a/c/x"];
  expect(paths.map(createGlobMatcher(["a/**/c"]))).toEqual([true, true, false, false]);
  expect(paths.map(createGlobMatcher(["c"]))).toEqual([true, true, true, false]);
});

test("getSortKey orders numbered names numerically, and getNameFromSortKey inverts it", () => {
  fc.assert(
    fc.property(nameArbitrary, fc.nat(), fc.nat(), (text, a, b) => {
      expect(getSortKey(`${text} ${a}.jpg`) < getSortKey(`${text} ${b}.jpg`)).toBe(a < b);
      expect(getNameFromSortKey(getSortKey(text))).toBe(text);
    }),
  );
});

test("parseBytes inverts formatBytes within 5%", () => {
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 2 ** 45 }), (bytes) => {
      expect(Math.abs(parseBytes(formatBytes(bytes)) / bytes - 1)).toBeLessThan(0.05);
    }),
  );
});
