import { hash } from "node:crypto";
import type { PlainError } from "../../common/errors.ts";
import { isSlowWorkerType } from "../../common/job-resources.ts";
import { replaceObjects } from "../../common/replace-objects.ts";
import type { Job } from "../job.ts";

export const REDIS_KEY_PREFIX = "proofsheet";

/** Slow jobs have a separate queue, so that they never occupy all of a worker's slots. */
export const SPEEDS = ["quick", "slow"] as const;
export type Speed = (typeof SPEEDS)[number];

/** What is stored in Redis for a job. */
export interface JobEnvelope {
  job: Job;
  /** The sender's deny globs, which the worker adds to its own. */
  deny: string[];
  /** Whether a worker cancels the job when its `WaiterSet` is empty. A sync's job always runs to its end. */
  isCancelable?: boolean;
  /** How many times the job has started exclusively, after a worker crashed while running it. */
  exclusiveAttemptCount?: number;
}

/** A job's error is also a reply. In BullMQ, a job fails only if its workers crash. */
export type JobReply = { result: unknown } | { error: PlainError } | { isCanceled: true };

export function getQueueName(tree: string, speed: Speed): string {
  return `${tree}-${speed}`;
}

export function getJobSpeed(job: Job): Speed {
  return isSlowWorkerType(job.resources.workerType) ? "slow" : "quick";
}

/** The same job gets the same ID from any sender, and BullMQ deduplicates jobs by ID. */
export function computeJobId(envelope: JobEnvelope): string {
  // These two fields are only optimizations, and may differ when a run is repeated.
  const omitHints = (key: string, value: unknown) =>
    key === "reuseSource" || key === "sha256" ? undefined : value;
  return `job-${hash("sha256", JSON.stringify(envelope, omitHints)).slice(0, 32)}`;
}

/** A reply is sent as JSON, so every byte array in `result` is replaced with `{ base64 }`. */
export function serializeResult(result: unknown): JobReply {
  const encodeBytes = (value: object) =>
    value instanceof Uint8Array && { base64: Buffer.from(value).toString("base64") };
  return { result: replaceObjects(result, encodeBytes) };
}

export function deserializeResult({ result }: { result: unknown }): unknown {
  return replaceObjects(result, (value) => "base64" in value && Buffer.from(`${value.base64}`, "base64"));
}
