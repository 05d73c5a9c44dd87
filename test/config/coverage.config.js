import { defineConfig } from "vitest/config";
import { instrumentSource, isInstrumented } from "../../scripts/coverage/instrument.mjs";
import baseConfig from "../../vitest.config.js";

export default defineConfig({
  plugins: [
    {
      name: "coverage",
      enforce: "pre",
      transform: (source, path) => (isInstrumented(path) ? instrumentSource(source, path).code : undefined),
    },
  ],
  test: {
    ...baseConfig.test,
    // The report is written during teardown.
    teardownTimeout: 300_000,
    provide: { buildFlags: ["--coverage"] },
    globalSetup: [...baseConfig.test.globalSetup, "scripts/coverage/report.mjs"],
    setupFiles: [...baseConfig.test.setupFiles, "test/config/coverage-setup.js"],
  },
});
