import { existsSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { getSyscallTables } from "../../src/platform/sandbox/syscalls.ts";

/** These are newer than Debian 12's headers. Every call from 424 on has the same number on all architectures. */
const RECENT_NUMBERS = { fchmodat2: 452 };
const X64_HEADER = "/usr/include/x86_64-linux-gnu/asm/unistd_64.h";

test.each([
  ["arm64", "/usr/include/asm-generic/unistd.h"],
  // Only an x64 system has this header.
  ...(existsSync(X64_HEADER) ? [["x64", X64_HEADER]] : []),
])("getSyscallTables has the numbers of the kernel's header for %s", (arch, header) => {
  const matches = readFileSync(header, "utf8").matchAll(/^#define __NR(?:3264)?_(\w+)\s+(\d+)/gm);
  const numbers = Object.fromEntries([...matches].map(([, name, number]) => [name, Number(number)]));
  const actual = Object.assign({}, ...Object.values(getSyscallTables(arch)));
  expect(Object.keys(actual).length).toBeGreaterThan(150);
  expect({ newfstatat: numbers.fstatat, ...RECENT_NUMBERS, ...numbers }).toMatchObject(actual);
});
