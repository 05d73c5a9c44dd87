// Entry point of the cleanup process on Windows. Each input line lists the prefixes of all its parent's temporary
// paths. When the input closes, which happens even if the parent is killed, it removes those of the last line.
import { readdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { createInterface } from "node:readline";

let lastLine = "[]";
for await (const line of createInterface({ input: process.stdin })) lastLine = line;

const paths = (JSON.parse(lastLine) as string[]).flatMap((prefix) =>
  readdirSync(dirname(prefix))
    .filter((name) => name.startsWith(basename(prefix)))
    .map((name) => join(dirname(prefix), name)),
);
// Retry, because the processes that have these open are still exiting.
await Promise.allSettled(paths.map((path) => rm(path, { recursive: true, force: true, maxRetries: 10 })));
