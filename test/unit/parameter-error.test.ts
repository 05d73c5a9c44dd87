import { expect, test } from "vitest";
import { createParameterError, redactValue } from "../../src/common/parameter-error.ts";
import { type Options, resolveSettings } from "../../src/config/settings.ts";

test.each([
  ["yes", '"yes"'],
  ["x".repeat(81), `"${"x".repeat(80)}…"`],
  [1.5, "1.5"],
  [null, "null"],
  [undefined, "undefined"],
  [["hunter2"], "an array of length 1"],
  [{ token: "hunter2" }, "an object"],
  [() => "hunter2", "a function"],
  ["redis://host", "a URL (redacted)"],
  ["https://user:hunter2@host", "a URL (redacted)"],
  ["https://host/?token=hunter2", "a URL (redacted)"],
  [redactValue("hunter2"), "a string (redacted)"],
  [redactValue(""), '""'],
])("createParameterError describes the received value (%#)", (received, description) => {
  expect(createParameterError("assets", "a boolean", received)).toMatchObject({
    code: "bad-request",
    message: `Expected a boolean for assets, received ${description}.`,
  });
});

test("createParameterError appends the advice", () => {
  expect(createParameterError("a", "1", 2, "Use b.").message).toBe("Expected 1 for a, received 2. Use b.");
});

test.each([
  [{ hidden: "yes" }, 'Expected a boolean for hidden, received "yes".'],
  [{ port: 70_000 }, "Expected an integer of at most 65535 for port, received 70000."],
  [{ concurrency: 1.5 }, "Expected an integer for concurrency, received 1.5."],
  [{ memory: "lots" }, 'Expected a size such as 4096 or "512M" for memory, received "lots".'],
  [{ deny: [""] }, 'Expected a non-empty string for deny.0, received "".'],
  [{ formats: [1] }, "Expected a path or URL for formats.0, received 1."],
  [{ sandbox: true }, "Expected one of auto, office, all, off for sandbox, received true."],
  [{ limits: 1, cache: { size: 1 } }, 'for limits, received 1. There is no option "cache.size".'],
  [{ token: 123_456 }, "Expected a string for token, received a number (redacted)."],
  [{ secret: 123_456 }, "Expected a string for secret, received a number (redacted)."],
  [{ redis: "hunter2@host" }, "for redis, received a string (redacted)."],
])("resolveSettings names the invalid setting in %j", (options, message) => {
  expect(() => resolveSettings(options as Options)).toThrow(message);
});
