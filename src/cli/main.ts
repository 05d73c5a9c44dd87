#!/usr/bin/env node
import { prespawnGroup, stopPrespawnedGroup } from "../jobs/process-group.ts";

// A child takes longer to start than the rest of the command, so it is spawned first.
if (process.argv[2] === "thumb") prespawnGroup();
const { runProgram } = await import("./program.ts");
process.exitCode = await runProgram(process.argv);
await stopPrespawnedGroup();
