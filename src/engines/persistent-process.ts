import { rm } from "node:fs/promises";
import { createSignalError, ProofsheetError } from "../common/errors.ts";
import { getWrappedSignal } from "../platform/processes.ts";
import type { EngineContext } from "./context.ts";
import type { Converter, ExitResult } from "./process.ts";

/**
 * Returns a getter for an engine that persists between jobs. It starts on first use, and again after its `ended`
 * rejects.
 */
export function createPersistentEngine<Engine extends { ended: Promise<never> }>(
  start: (context: EngineContext) => Promise<Engine>,
): (context: EngineContext) => Promise<Engine> {
  let current: Promise<Engine> | undefined;
  return (context) => {
    if (!current) {
      current = start(context);
      current
        .then(({ ended }) => ended)
        .catch(() => {
          current = undefined;
        });
    }
    return current;
  };
}

/** For a converter that should never exit: rejects with a retryable error when it does, and removes `directory`. */
export function rejectOnExit({ exited }: Converter, directory: string): Promise<never> {
  const ended = exited.then((exit) => Promise.reject(toUnexpectedExitError(exit)));
  ended.catch(() => rm(directory, { recursive: true, force: true })).catch(() => {});
  return ended;
}

/** Creates the error for a converter that exited during a job. */
export function toUnexpectedExitError({ exitCode, stderr }: ExitResult): ProofsheetError {
  const signal = getWrappedSignal(exitCode);
  if (signal) return createSignalError(signal, stderr);
  const message = `The converter stopped unexpectedly (status ${exitCode}).`;
  return new ProofsheetError("corrupt", message, { retryable: "crashed", detail: stderr });
}

/**
 * Returns a function that waits for one job's `work` or the engine's exit. `Promise.race` on `ended` would retain every
 * result in memory.
 */
export function createExitGuard(ended: Promise<never>): <Result>(work: Promise<Result>) => Promise<Result> {
  let rejectCurrent: ((error: unknown) => void) | undefined;
  let exitError: unknown;
  ended.catch((error) => {
    exitError = error;
    rejectCurrent?.(error);
  });
  return (work) =>
    new Promise((resolve, reject) => {
      rejectCurrent = reject;
      work.then(resolve, reject);
      if (exitError) reject(exitError);
    });
}
