// The steps of a build that parse or decode a user's file. They run in a child, which has no access to the derived tree.
import type { Size } from "../../common/geometry.ts";
import { sharp } from "../../engines/sharp.ts";
import type { FileJob } from "../../jobs/job.ts";
import type { FileTask } from "../../operations/file-task.ts";
import { encodeRenditions } from "./encode.ts";
import { computePixelHash } from "./ladder.ts";
import { readRetainedMetadata } from "./retained-metadata.ts";

const childCalls = {
  encodeRenditions,
  computePixelHash,
  readRetainedMetadata,

  async isAffected(
    { format, source, context }: FileTask,
    builtVersion: number,
    built: Size & { duration?: number; box: Size },
  ) {
    return (await (await format.load()).isAffected?.(source, builtVersion, context, built)) !== false;
  },

  async isAnimated({ format, source, context }: FileTask) {
    return Boolean(await (await format.load()).readFrames?.(source, context));
  },

  /** Some containers do not declare in their header whether they contain video. */
  async isAudioOnly({ source, context }: FileTask) {
    const { probeMedia } = await import("../../video/probe.ts");
    const media = await probeMedia(source, context).catch(() => undefined);
    return media !== undefined && !media.video;
  },

  /** `source` is an existing rendition, and not an original. */
  async isDecodableImage({ source }: FileTask) {
    const image = sharp((await source.onDisk()).fdPath).resize(8);
    return image
      .raw()
      .toBuffer()
      .then(Boolean, () => false);
  },
};

export type CallName = keyof typeof childCalls;
export type CallArguments<Name extends CallName> =
  Parameters<(typeof childCalls)[Name]> extends [FileTask, ...infer Rest] ? Rest : never;
export type CallResult<Name extends CallName> = Awaited<ReturnType<(typeof childCalls)[Name]>>;

export interface BuildStepJob extends FileJob {
  task: "build-step";
  call: CallName;
  args: unknown[];
}

export function runBuildStep({ call, args }: BuildStepJob, task: FileTask): Promise<unknown> {
  return (childCalls[call] as (task: FileTask, ...args: unknown[]) => Promise<unknown>)(task, ...args);
}
