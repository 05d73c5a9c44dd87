import type { Job, JobRunner } from "../jobs/job.ts";
import { parseCollageResult } from "./collage/operation.ts";
import { parseContentResult } from "./content/result.ts";
import { parseMetadataResult } from "./metadata/result.ts";
import { parseSegmentResult, parseStreamIndexResult } from "./stream/result.ts";
import { parseRenderResult } from "./thumbnail/result.ts";

const resultParsersByTask: Record<string, (value: unknown, job: never) => unknown> = {
  render: parseRenderResult,
  collage: parseCollageResult,
  inspect: parseMetadataResult,
  read: parseContentResult,
  outline: parseStreamIndexResult,
  segment: parseSegmentResult,
};

/**
 * Wraps the local `runner` of a worker, whose jobs arrive without a `parseResult`. The worker must validate a result
 * before it serializes it for Redis, and only it can kill the child.
 */
export function withResultValidation(runner: JobRunner): JobRunner {
  return {
    ...runner,
    run<J extends Job>(job: J, options = {}) {
      const parseResult = (value: unknown) => {
        const parseTaskResult = resultParsersByTask[job.task];
        if (!parseTaskResult) throw new TypeError(`The task ${job.task} has no result parser.`);
        return parseTaskResult(value, job as never);
      };
      return runner.run(job, { parseResult, ...options });
    },
  };
}
