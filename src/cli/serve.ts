import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { getSystemErrorCode, ProofsheetError } from "../common/errors.ts";
import { defaultSettings, hasDirectoryRoutes, resolveSettings, type Settings } from "../config/settings.ts";
import { listMissingConverters } from "../engines/programs.ts";
import { describeSandbox } from "../engines/sandbox.ts";
import { canIdentifyPeerUser } from "../platform/peer-user.ts";
import { openInBrowser } from "../platform/system.ts";
import { isLoopback } from "../server/guard.ts";
import { createListener, openService } from "../server/service.ts";
import { createUploadStorageConfig } from "../storage/backends/upload/upload-storage.ts";
import { createStorageConfig, getCacheDirectory } from "../storage/storage-config.ts";
import { loadOptions, type SettingFlags } from "./flags.ts";
import { createInterruptSignal, DRAIN_TIMEOUT_MS, printError, printLine } from "./terminal.ts";

type ServeFlags = SettingFlags & { open?: boolean; json?: boolean };

export async function runServeCommand(directory: string, serveFlags: ServeFlags): Promise<number> {
  const { open, json, ...flags } = serveFlags;
  const userSettings = resolveSettings(loadOptions(flags));
  const isLocal = isLoopback(userSettings.host);
  // A secret implies a CDN in front, whose proxy or tunnel may run as this user or as root.
  const ownUserOnly =
    isLocal && !userSettings.token && !userSettings.secret && (await canIdentifyPeerUser(userSettings.host));
  const generatedToken =
    ownUserOnly || userSettings.token ? undefined : randomBytes(18).toString("base64url");
  const settings = { ...userSettings, token: userSettings.token ?? generatedToken };
  // The config file may contain the token, and may be in the served directory.
  const storageConfig = hasDirectoryRoutes(settings)
    ? createStorageConfig(directory, settings, flags.config ? [flags.config] : [])
    : createUploadStorageConfig();
  const root = storageConfig.type === "upload" ? undefined : storageConfig.root;
  // With a token, DNS rebinding gains an attacker nothing, and clients reach a server by many host names.
  const hosts = isLocal || settings.allowedHosts.length > 0 ? settings.allowedHosts : undefined;
  const service = await openService(storageConfig, settings, { hosts, ownUserOnly });
  const interruptSignal = createInterruptSignal();
  try {
    const server = createServer(createListener(service.handle, { ownsProcess: true }));
    const url = await startListening(server, settings);
    const withToken = (token?: string) => (token ? `${url}?token=${encodeURIComponent(token)}` : url);
    // A user-supplied token is not printed, because this output is often logged.
    if (json) printLine(JSON.stringify({ url, root, token: generatedToken }));
    else printBanner(root, settings, withToken(generatedToken));
    if (settings.routes.includes("page")) service.warmUp();
    if (open) {
      const target = settings.token ? createPrivateRedirectPage(withToken(settings.token)) : url;
      openInBrowser(target, (opener) =>
        printError(`${opener} is not installed, so open the address yourself.`),
      );
    }

    if (!interruptSignal.aborted) await once(interruptSignal, "abort");
    service.endStreams();
    await drainServer(server);
    return 0;
  } finally {
    await service.close();
  }
}

async function startListening(server: Server, { host, port }: Settings): Promise<string> {
  try {
    await once(server.listen(port, host), "listening");
  } catch (error) {
    if (getSystemErrorCode(error) !== "EADDRINUSE") throw error;
    throw new ProofsheetError("refused", `Port ${port} is in use. Choose another with --port, or 0 for any.`);
  }
  const { address, family, port: boundPort } = server.address() as AddressInfo;
  const isWildcardAddress = address === "0.0.0.0" || address === "::";
  return `http://${isWildcardAddress ? "127.0.0.1" : family === "IPv6" ? `[${address}]` : address}:${boundPort}/`;
}

function printBanner(root: string | undefined, settings: Settings, url: string): void {
  printLine(`proofsheet is at ${url}`);
  printLine();
  printLine(`  Root     ${root ?? "none"}`);
  if (settings.routes !== defaultSettings.routes) printLine(`  Routes   ${settings.routes.join(", ")}`);
  if (root) printLine(`  Cache    ${getCacheDirectory(settings)}`);
  const audience = isLoopback(settings.host) ? "this machine only" : `anyone who can reach ${settings.host}`;
  const requirement = settings.token ? "with the token (?token=...)" : "and only your user";
  printLine(`  Access   ${audience}, ${requirement}`);
  if (settings.secret) printLine("           and any signed URL");
  if (settings.redis) printLine("  Workers  on Redis");
  else {
    printLine(`  Sandbox  ${describeSandbox(settings)}`);
    for (const { label, install } of listMissingConverters(settings))
      printLine(`  Missing  ${label}: ${install}`);
  }
  printLine();
  printLine("Press Ctrl-C to stop.");
}

/**
 * Writes a page that redirects to `url` and that only this user can read, because every user can read a browser's
 * command line. Returns its path.
 */
function createPrivateRedirectPage(url: string): string {
  const tempDirectory = mkdtempSync(join(tmpdir(), "proofsheet-open-"));
  process.once("exit", () => rmSync(tempDirectory, { recursive: true, force: true }));
  const page = join(tempDirectory, "open.html");
  writeFileSync(page, `<!doctype html><meta http-equiv="refresh" content="0;url=${url}">`, { mode: 0o600 });
  return page;
}

async function drainServer(server: Server): Promise<void> {
  const closed = once(server.close(), "close");
  const idleCleanupTimer = setInterval(() => server.closeIdleConnections(), 50);
  await Promise.race([closed, sleep(DRAIN_TIMEOUT_MS, undefined, { ref: false })]);
  clearInterval(idleCleanupTimer);
  server.closeAllConnections();
}
