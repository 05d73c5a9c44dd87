import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { ErrorCode } from "../common/errors.ts";
import type { JobOutcome } from "../jobs/job.ts";

export type Metrics = ReturnType<typeof createMetrics>;

/** Creates the Prometheus metrics of one service. No label contains a path. */
export function createMetrics(getQueueSize: () => number) {
  const registry = new Registry();
  const registers = [registry];
  // Plain counters that are copied at scrape time, since they are incremented on every cache hit.
  const responseCounts = { memory: 0, disk: 0, generated: 0, unchanged: 0 };
  const createGauge = (name: string, help: string, read: () => number) =>
    new Gauge({
      name,
      help,
      registers,
      collect() {
        this.set(read());
      },
    });
  createGauge("proofsheet_queue_jobs", "Jobs admitted: queued or running.", getQueueSize);
  const { rss } = process.memoryUsage;
  createGauge("process_resident_memory_bytes", "Resident memory of the server process.", rss);
  new Counter({
    name: "proofsheet_pictures_total",
    help: "Image responses, by cache status.",
    labelNames: ["cache"],
    registers,
    collect() {
      this.reset();
      for (const [cache, count] of Object.entries(responseCounts)) this.inc({ cache }, count);
    },
  });
  const durations = new Histogram({
    name: "proofsheet_job_duration_seconds",
    help: "Time from queueing to result, by format.",
    labelNames: ["format"],
    buckets: [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30],
    registers,
  });
  const createCounter = (name: string, help: string, labelNames: string[]) =>
    new Counter({ name, help, labelNames, registers });
  const failures = createCounter("proofsheet_job_failures_total", "Failed jobs, by format and error code.", [
    "format",
    "code",
  ]);
  const errors = createCounter("proofsheet_errors_total", "Error responses, by code.", ["code"]);
  return {
    registry,
    countResponse: (cacheStatus: keyof typeof responseCounts) => responseCounts[cacheStatus]++,
    countError: (code: ErrorCode) => errors.inc({ code }),
    countJob({ format, ms, error }: JobOutcome): void {
      if (error) failures.inc({ format, code: error.code });
      else durations.observe({ format }, ms / 1000);
    },
  };
}
