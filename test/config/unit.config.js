import { defineConfig } from "vitest/config";
import baseConfig from "../../vitest.config.js";
import { listUnitTests } from "./selection.js";

export default defineConfig({
  test: {
    ...baseConfig.test,
    include: listUnitTests(),
    globalSetup: [],
    setupFiles: [...baseConfig.test.setupFiles, "test/config/unit-setup.js"],
  },
});
