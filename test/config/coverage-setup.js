// Vitest terminates its workers without an `exit` event.
import { afterAll } from "vitest";
import { COUNTERS_DIRECTORY } from "../../scripts/coverage/instrument.mjs";
import { startCoverage } from "../../scripts/coverage/runtime.mjs";

startCoverage(COUNTERS_DIRECTORY);
afterAll(() => globalThis.writeCoverageCounters());
