import { defineConfig } from "vitest/config";
import baseConfig from "../../vitest.config.js";
import { listUserDependentTests } from "./selection.js";

export default defineConfig({ test: { ...baseConfig.test, include: listUserDependentTests() } });
