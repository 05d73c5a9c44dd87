import { createRequire } from "node:module";
import type { Duplex } from "node:stream";
import type { Size } from "../../common/geometry.ts";
import { resolvePackageFile } from "../../common/package.ts";
import type { EngineContext } from "../context.ts";
import { requirePackage } from "../npm-package.ts";
import { createExitGuard, createPersistentEngine, rejectOnExit } from "../persistent-process.ts";
import { startProgram } from "../process.ts";
import { createCannotOpenError, findInstallation } from "./installation.ts";
import { createProfile } from "./profile.ts";
import {
  type KitOptions,
  type KitReply,
  type KitRequest,
  type OfficeDocument,
  type SanitizedDocument,
  TWIPS_PER_POINT,
} from "./request.ts";
import { installWindowLayoutStubs } from "./window-layouts.ts";

/** Returns the process that runs LibreOfficeKit ("the kit"), LibreOffice's embedding API, and starts it if needed. */
export const getPersistentKit = createPersistentEngine(async (context: EngineContext) => {
  const installation = findInstallation(context.settings);
  const { directory, url, env } = await createProfile(installation, context);
  const koffi = requirePackage("koffi", () => createRequire(import.meta.url).resolve("koffi"));
  const entry = resolvePackageFile("dist/office-kit.js");
  const kitOptions: KitOptions = {
    koffi,
    library: installation.kitPath as string,
    program: installation.programDirectory,
    profileUrl: url,
  };
  const converter = startProgram("soffice", [entry, JSON.stringify(kitOptions)], context, {
    executable: process.execPath,
    fds: ["pipe"],
    // The kit runs without the soffice shell script, so `PATH` omits the system's programs.
    env: {
      ...env,
      ...installWindowLayoutStubs(installation.programDirectory, directory),
      SAL_LOK_OPTIONS: "unipoll",
      PATH: directory,
      // Node does not start if OpenSSL's config exists but is unreadable.
      OPENSSL_CONF: "/dev/null",
    },
  });
  converter.child.stdout?.resume();
  const channel = converter.child.stdio[3] as Duplex;
  // A broken channel means that the kit has exited, which `ended` reports.
  channel.on("error", () => {});
  const ended = rejectOnExit(converter, directory);
  const raceWithExit = createExitGuard(ended);
  const ready = raceWithExit(readReply(channel));
  let isRunning = true;
  // If the copy is corrupt, nothing awaits `ready`.
  ready.catch(() => {});
  ended.catch(() => {
    isRunning = false;
  });

  const writeRequest = (request: KitRequest) => void channel.write(`${JSON.stringify(request)}\n`);

  async function sendRequest(request: KitRequest) {
    writeRequest(request);
    const { error, ...reply } = await raceWithExit(readReply(channel));
    if (error !== undefined) throw createCannotOpenError(error);
    return reply as Required<typeof reply>;
  }

  async function openDocument(
    path: string,
    { application, needsAllPages = false }: Pick<SanitizedDocument, "application" | "needsAllPages">,
  ): Promise<OfficeDocument> {
    const { parts } = await sendRequest({ action: "open", path, application, needsAllPages });
    return {
      parts,
      isOpen: () => isRunning,
      measure: async (part) => toPoints((await sendRequest({ action: "measure", path, part })).size),
      async paint(view) {
        const { size, data } = await sendRequest({ action: "paint", path, ...view });
        return { ...size, data, channels: 3 };
      },
      close: async () => writeRequest({ action: "close", path }),
    };
  }

  return { ended, ready, openDocument };
});

function toPoints({ width, height }: Size): Size {
  return { width: width / TWIPS_PER_POINT, height: height / TWIPS_PER_POINT };
}

function readReply(channel: Duplex): Promise<KitReply & { data: Buffer }> {
  return new Promise((resolve) => {
    let head = Buffer.alloc(0);
    let reply: (KitReply & { data: Buffer }) | undefined;
    let filledBytes = 0;
    channel.on("data", function handleData(chunk: Buffer) {
      if (reply) filledBytes += chunk.copy(reply.data, filledBytes);
      else {
        head = Buffer.concat([head, chunk]);
        const dataOffset = head.indexOf("\n") + 1;
        if (dataOffset === 0) return;
        const header: KitReply = JSON.parse(head.toString("utf8", 0, dataOffset));
        reply = { ...header, data: Buffer.allocUnsafe(header.bytes ?? 0) };
        filledBytes = head.copy(reply.data, 0, dataOffset);
      }
      if (filledBytes < reply.data.length) return;
      channel.off("data", handleData);
      resolve(reply);
    });
  });
}
