// Ignore write errors: a closed pipe, as after `| head`, must not abort the command.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

/** Escapes control characters, so that a file name cannot control the terminal or forge a line. */
function escapeControlCharacters(text: string): string {
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (character) => {
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });
}

export function printLine(line = ""): void {
  process.stdout.write(`${escapeControlCharacters(line)}\n`);
}

export function printJson(value: unknown): void {
  process.stdout.write(`${JSON.stringify(value, null, 2)}\n`);
}

export function printError(message: string): void {
  process.stderr.write(`proofsheet: ${escapeControlCharacters(message)}\n`);
}

/** Ends a command with status 130, as a shell reports Ctrl-C. */
export class InterruptedError extends Error {}

/** How long running work may continue after a signal. It is less than supervisors wait before SIGKILL. */
export const DRAIN_TIMEOUT_MS = 8000;

/** Returns a signal that aborts on the first Ctrl-C or SIGTERM. A second one has its default effect. */
export function createInterruptSignal(): AbortSignal {
  const controller = new AbortController();
  const signals = ["SIGINT", "SIGTERM"] as const;
  const onSignal = () => {
    for (const signal of signals) process.off(signal, onSignal);
    controller.abort(
      new InterruptedError("Stopped. Completed work is kept: run the command again to resume."),
    );
  };
  for (const signal of signals) process.on(signal, onSignal);
  return controller.signal;
}
