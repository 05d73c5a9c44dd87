import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    // The other tests inspect processes through /proc, or replace converters with shell scripts.
    include: [process.platform === "linux" ? "test/**/*.test.{js,ts}" : "test/portable/*.test.js"],
    globalSetup: ["test/config/build-setup.js"],
    setupFiles: ["test/support/seed.js"],
    // Long timeouts: tests check results, and benchmarks check speed.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 30_000 } },
    maxWorkers: 2,
  },
});
