import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import type { Readable, Writable } from "node:stream";
import { ProofsheetError } from "../../common/errors.ts";
import { getConfinement } from "../../platform/sandbox/confine.ts";
import { isRunningAsRoot } from "../../platform/system.ts";
import type { EngineContext } from "../context.ts";
import { rejectOnExit } from "../persistent-process.ts";
import { startProgram } from "../process.ts";
import { DevTools } from "./devtools.ts";

export interface Browser {
  devTools: DevTools;
  /** Rejects when the browser exits. */
  ended: Promise<never>;
  stop(): void;
}

const disabledFeatures = [
  // Each of these would retain an old page, or spawn another process for the next one.
  ...["BackForwardCache", "RenderDocument", "PaintHolding", "SpareRendererForSitePerProcess"],
  ...["IsolateSandboxedIframes", "WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "InitialWebUI"],
  // These connect to servers or to the local network.
  ...["MediaRouter", "DialMediaRouteProvider", "OptimizationHints", "Translate"],
  ...["AutofillServerCommunication", "NetworkTimeServiceQuerying"],
];

const flags = [
  ...["--headless", "--remote-debugging-pipe", "--no-first-run", "--no-default-browser-check"],
  // No host name or address resolves, which also blocks preconnects, since those are not requests.
  ...["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", "--no-pings"],
  ...["--disable-background-networking", "--disable-component-update", "--disable-sync"],
  ...["--disable-extensions", "--disable-component-extensions-with-background-pages"],
  ...["--disable-default-apps", "--disable-breakpad", "--disable-crash-reporter"],
  ...["--password-store=basic", "--use-mock-keychain", "--disable-dev-shm-usage", "--mute-audio"],
  ...["--disable-gpu", "--disable-software-rasterizer", "--disable-site-isolation-trials"],
  ...["--hide-scrollbars", "--force-color-profile=srgb", "--disable-lcd-text", "--font-render-hinting=none"],
  // The screenshot is captured as soon as the frame is rendered, and only after all its images are decoded.
  ...["--disable-frame-rate-limit", "--disable-checker-imaging", "--force-prefers-reduced-motion"],
  "--enable-features=NetworkServiceInProcess2",
  `--disable-features=${disabledFeatures}`,
];

/** Chromium has no exit code for an unavailable sandbox. Other launch failures must not disable the sandbox. */
const SANDBOX_UNAVAILABLE =
  /No usable sandbox|SUID sandbox helper|Failed to move to new namespace|sys_chroot|FATAL:\S*(credentials|namespace_sandbox|setuid_sandbox_host|zygote_host_impl_linux)\.cc/;

/**
 * Launches Chromium with its own sandbox if possible. That is unavailable inside ours, as root, and in a container that
 * forbids namespaces or, as Podman does, chroot. That is detected before any page loads, so no input file can trigger the
 * fallback.
 */
export async function launchBrowser(context: EngineContext): Promise<Browser> {
  const { landlock, seccomp } = getConfinement() ?? {};
  if (landlock || seccomp) return launchWithFlags(["--no-sandbox", "--no-zygote"], context);
  if (!isRunningAsRoot()) {
    try {
      return await launchWithFlags([], context);
    } catch (error) {
      const stderrTail = (error instanceof ProofsheetError && error.detail) || "";
      if (!SANDBOX_UNAVAILABLE.test(stderrTail)) throw error;
    }
  }
  return launchWithFlags(["--no-sandbox"], context);
}

async function launchWithFlags(extraFlags: string[], context: EngineContext): Promise<Browser> {
  const profile = await mkdtemp(join(context.tempDir, "chromium-"));
  const args = [...flags, ...extraFlags, `--user-data-dir=${profile}`, "about:blank"];
  const converter = startProgram("chromium", args, context, { fds: ["pipe", "pipe"] });
  const input = converter.child.stdio[3] as Writable;
  const devTools = new DevTools(input, converter.child.stdio[4] as Readable);
  converter.child.stdout?.resume();
  const ended = rejectOnExit(converter, profile);
  await Promise.race([devTools.send("Browser.getVersion"), ended]);
  // The child may be a wrapper script; closing the pipe terminates the browser itself.
  return { devTools, ended, stop: () => input.destroy() };
}
