import { Command, CommanderError, Option } from "commander";
import { getErrorMessage, ProofsheetError } from "../common/errors.ts";
import { imageOptionDefinitions } from "../common/image-spec.ts";
import { version } from "../common/package.ts";
import { routeNames } from "../config/settings.ts";
import { parseRoot } from "../storage/location.ts";
import {
  createIntegerParser,
  createListParser,
  createPathParser,
  parseIntegerOrText,
  parseQuality,
  UsageError,
} from "./flags.ts";
import { InterruptedError, printError, printJson } from "./terminal.ts";

/** Adds flags that several commands share. */
type FlagGroup = (command: Command) => void;

/** Runs the command line `argv` and returns its exit status. Each command's module is loaded lazily. */
export async function runProgram(argv: string[]): Promise<number> {
  let status = 0;
  // Compose and systemd files often set a variable to the empty string.
  for (const name of ["PROOFSHEET_REDIS", "PROOFSHEET_TOKEN", "PROOFSHEET_SECRET"])
    if (!process.env[name]) delete process.env[name];
  const program = new Command("proofsheet")
    .description("A thumbnail of any file or directory, and web-sized copies of photos and videos.")
    .version(version)
    .exitOverride()
    .hook("preAction", (_program, actionCommand) => {
      // Other users can read a process's arguments, so `process.title` overwrites any that contain a secret.
      if (argv.some((argument) => /^--(token|secret|redis)(=|$)/.test(argument)))
        process.title = `proofsheet ${actionCommand.name()}`;
    });
  function defineCommand(usage: string, description: string, ...flagGroups: FlagGroup[]): Command {
    const command = program.command(usage).description(description);
    command.option("--config <file>", "a JSON file of settings", createPathParser("--config"));
    for (const addFlags of flagGroups) addFlags(command);
    return command;
  }
  const createLazyAction =
    <Args extends unknown[]>(load: () => Promise<(...args: Args) => Promise<number>>) =>
    async (...args: unknown[]) => {
      status = await (await load())(...(args as Args));
    };

  defineCommand("serve", "browse a directory, and serve its thumbnails over HTTP", addJobFlags, addRedisFlags)
    .argument("[dir]", "the directory", ".")
    .option("--port <port>", "the port, or 0 for a free one (default: 4700)", createIntegerParser("--port"))
    .option(
      "--host <address>",
      "the address to listen on; any but loopback needs a token (default: 127.0.0.1)",
    )
    .addOption(
      new Option("--token <token>", "the password that clients must present").env("PROOFSHEET_TOKEN"),
    )
    .addOption(
      new Option("--secret <secret>", "the key that signed URLs are checked with").env("PROOFSHEET_SECRET"),
    )
    .option("--cache-dir <dir>", "the cache directory")
    .option("--assets", "let a web page load any file in the directory for signed URLs too")
    .option("--no-assets", "let no web page load other files")
    .option("--log-level <level>", "debug, info, warn, error or silent (default: warn)")
    .option(
      "--routes <names>",
      `the routes to serve, from ${routeNames.join(",")} (default: all but upload)`,
      (text) => text.split(",").map((name) => name.trim()),
    )
    .option("--open", "open the page in a browser")
    .option("--json", "print the address as JSON")
    .action(createLazyAction(async () => (await import("./serve.ts")).runServeCommand));

  defineCommand("thumb <path...>", "write thumbnails of files or directories", addJobFlags, addImageFlags)
    .addOption(
      new Option("-o, --output <file>", "the file to write, or - for standard output")
        .argParser(createPathParser("--output"))
        .conflicts("outDir"),
    )
    .option("--assets", "let a web page load the files in its directory, or in --root")
    .option("--out-dir <dir>", "the directory to write the images to", createPathParser("--out-dir"))
    .option("--name <name>", "the name of the file that - reads from standard input")
    .option(
      "--root <dir>",
      "the directory that inputs and a web page's assets must be in; its deny rules apply",
      parseRootOption,
    )
    .option("--json", "report as JSON")
    .action(createLazyAction(async () => (await import("./thumb.ts")).runThumbCommand));

  defineCommand("info <path...>", "print the size, date, title and other metadata of files", addJobFlags)
    .option("--location", "also print the GPS location of a photo or video")
    .option("--name <name>", "the name of the file that - reads from standard input")
    .option("--root <dir>", "the directory that inputs must be in; its deny rules apply", parseRootOption)
    .option("--json", "report as JSON")
    .action(createLazyAction(async () => (await import("./info.ts")).runInfoCommand));

  defineCommand("sync", "write web-sized copies of photos and videos", addJobFlags, addRedisFlags)
    .arguments("<originals> <derived>")
    .option(
      "--widths <list>",
      "the widths of each photo, such as 400,800,1600",
      createListParser(parseIntegerOrText),
    )
    .option("--types <list>", "any of avif, webp and jpeg (default: webp)", createListParser(String))
    .option("--quality <n>", "from 1 to 100, or by type, such as avif=50,webp=82", parseQuality)
    .option("--full", "also publish each photo at its own size (the default)")
    .option("--no-full", "publish nothing wider than the largest width")
    .option(
      "--video <list>",
      "the sizes of each video: any of web-1080 and web-720, or none (default: both)",
      createListParser(String),
    )
    .option(
      "--keep <list>",
      "the metadata to publish: any of copyright, author, date and caption, or none (the default)",
      createListParser(String),
    )
    .option("--watch", "keep running, and sync each change to the originals")
    .option("--dry-run", "print the planned action for each file, and its reason")
    .option("--verify", "check every file in the derived directory, and rebuild corrupt ones")
    .option("--force", "allow what was refused, such as a mass removal")
    .option("--json", "report as JSON")
    .addHelpText("after", "\nThe derived directory stores the flags from --widths to --keep for later runs.")
    .action(createLazyAction(async () => (await import("./sync.ts")).runSyncCommand));

  defineCommand(
    "warm <dir>",
    "fill the cache with a directory's thumbnails",
    addJobFlags,
    addImageFlags,
    addRedisFlags,
  )
    .option("--cache-dir <dir>", "the cache directory")
    .option("--json", "report as JSON")
    .addHelpText("after", "\nWithout image flags, it renders the thumbnails that the browse page requests.")
    .action(createLazyAction(async () => (await import("./warm.ts")).runWarmCommand));

  defineCommand("doctor", "convert a tiny sample of each kind, and list the missing converters")
    .option("--json", "report as JSON")
    .action(createLazyAction(async () => (await import("./doctor.ts")).runDoctorCommand));

  defineCommand("worker", "run jobs for a sync or a server on other machines", addJobFlags, addRedisFlags)
    .option("--originals <dir>", "for sync: where this machine mounts the originals, or s3://bucket/prefix")
    .option("--derived <dir>", "for sync: where this machine mounts the derived tree")
    .option("--root <dir>", "for serve: where this machine mounts the served directory")
    .option("--log-level <level>", "debug, info, warn, error or silent (default: warn)")
    .action(createLazyAction(async () => (await import("./worker.ts")).runWorkerCommand));

  try {
    await program.parseAsync(argv);
    return status;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
    printError(getErrorMessage(error));
    if (error instanceof ProofsheetError && argv.includes("--json")) printJson({ error });
    if (error instanceof InterruptedError) return 130;
    const isBadRequest = error instanceof ProofsheetError && error.code === "bad-request";
    return error instanceof UsageError || isBadRequest ? 2 : 1;
  }
}

function parseRootOption(value: string): string {
  return parseRoot(value, "--root");
}

function addJobFlags(command: Command): void {
  command
    .option("--hidden", "allow names that start with a dot")
    .option(
      "--concurrency <n>",
      "the number of files to convert concurrently",
      createIntegerParser("--concurrency"),
    )
    .option("--memory <size>", "the memory budget, such as 512M (default: half of what is available)");
}

function addImageFlags(command: Command): void {
  for (const [name, { description, expected }] of Object.entries(imageOptionDefinitions)) {
    if (name === "preview") command.option("--preview", description);
    else command.option(`--${name} <value>`, `${description}: ${expected}`);
  }
}

function addRedisFlags(command: Command): void {
  command
    .addOption(new Option("--redis <url>", "run jobs on workers, through this Redis").env("PROOFSHEET_REDIS"))
    .option("--tree <name>", "a name that distinguishes this directory from others on the same Redis");
}
