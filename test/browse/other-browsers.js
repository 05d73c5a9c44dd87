// Drives the system's Firefox and WebKit with the few WebDriver commands that the tests need.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import sharp from "sharp";
import { vi } from "vitest";
import { createTempDirectory } from "../support/files.js";

const retryUntilSuccess = (attempt) => vi.waitFor(attempt, { timeout: 90_000, interval: 100 });

/** Each driver starts its browser and returns `{ send(command, body), screenshot(), stop() }`. */
const drivers = {
  async Firefox() {
    const preferences = { "marionette.port": 0, "network.dns.disabled": true, "media.autoplay.default": 0 };
    const lines = Object.entries(preferences).map(([name, value]) => `user_pref("${name}", ${value});`);
    const profile = createTempDirectory({ "user.js": lines.join("\n") });
    const program = existsSync("/usr/bin/firefox-esr") ? "firefox-esr" : "firefox";
    const stop = startProgram(program, ["--headless", "--marionette", "--no-remote", "--profile", profile]);
    const port = await retryUntilSuccess(
      () =>
        Number.parseInt(readFileSync(join(profile, "MarionetteActivePort"), "utf8"), 10) || Promise.reject(),
    );
    const socket = connect(port, "127.0.0.1").on("error", () => {});
    const messages = readMarionetteMessages(socket);
    await messages.next();
    const marionetteCommands = {
      url: "Navigate",
      "execute/sync": "ExecuteScript",
      actions: "PerformActions",
      screenshot: "TakeScreenshot",
      session: "NewSession",
    };
    async function sendCommand(command, body) {
      const text = JSON.stringify([0, 1, `WebDriver:${marionetteCommands[command]}`, body]);
      socket.write(`${Buffer.byteLength(text)}:${text}`);
      const [, , error, result] = (await messages.next()).value;
      if (error) throw new Error(error.message);
      return result?.value;
    }
    await sendCommand("session", {});
    return {
      send: sendCommand,
      screenshot: async () => Buffer.from(await sendCommand("screenshot", { full: false }), "base64"),
      stop,
    };
  },

  async WebKit() {
    const port = await findFreePort();
    // The test page is trusted, and WebKit's sandbox needs namespaces that containers forbid.
    const env = { WEBKIT_DISABLE_SANDBOX_THIS_IS_DANGEROUS: "1", WEBKIT_DISABLE_COMPOSITING_MODE: "1" };
    const framebufferDirectory = createTempDirectory();
    const display = [
      "--auto-servernum",
      "--server-args",
      `-screen 0 1024x768x24 -fbdir ${framebufferDirectory}`,
    ];
    const stop = startProgram("xvfb-run", [...display, "WebKitWebDriver", `--port=${port}`], env);
    async function callWebDriver(path, body) {
      const init = body && { method: "POST", body: JSON.stringify(body) };
      const { value } = await (await fetch(`http://127.0.0.1:${port}/${path}`, init)).json();
      if (value?.error) throw new Error(`${value.error}: ${value.message}`);
      return value;
    }
    await retryUntilSuccess(() => callWebDriver("status"));
    const { sessionId } = await callWebDriver("session", { capabilities: {} });
    // The driver's screenshot command sometimes hangs, so this reads the Xvfb framebuffer.
    const takeScreenshot = () => convertXwdToPng(readFileSync(join(framebufferDirectory, "Xvfb_screen0")));
    return {
      send: (command, body) => callWebDriver(`session/${sessionId}/${command}`, body),
      screenshot: takeScreenshot,
      stop,
    };
  },
};

export const otherBrowsers = Object.keys(drivers);

const KEYS = { Enter: "\uE007", Escape: "\uE00C", ArrowRight: "\uE014" };

export async function openBrowser(name) {
  const { send: sendCommand, screenshot, stop } = await drivers[name]();
  const runScript = (script, ...args) =>
    sendCommand("execute/sync", { script: `return (${script})(...arguments)`, args });
  const dispatchActions = (source) => sendCommand("actions", { actions: [source] });
  const getBoundingBox = (selector) =>
    retryUntilSuccess(() =>
      runScript((selector) => document.querySelector(selector).getBoundingClientRect().toJSON(), selector),
    );
  return {
    run: runScript,
    stop,
    goto: (url) => sendCommand("url", { url }),
    screenshot,
    async click(selector) {
      const { x, y, width, height } = await getBoundingBox(selector);
      const move = { type: "pointerMove", x: Math.round(x + width / 2), y: Math.round(y + height / 2) };
      const presses = ["pointerDown", "pointerUp"].map((type) => ({ type, button: 0 }));
      await dispatchActions({ type: "pointer", id: "mouse", actions: [move, ...presses] });
    },
    press(...keys) {
      const actions = keys.flatMap((key) =>
        ["keyDown", "keyUp"].map((type) => ({ type, value: KEYS[key] ?? key })),
      );
      return dispatchActions({ type: "key", id: "keyboard", actions });
    },
  };
}

/** Spawns `program`, and returns a function that terminates its process group. */
function startProgram(program, args, env) {
  const home = createTempDirectory();
  const child = spawn(program, args, {
    env: { PATH: process.env.PATH, HOME: home, TMPDIR: home, ...env },
    stdio: "ignore",
    detached: true,
  });
  const closed = once(child, "close");
  return async () => {
    process.kill(-child.pid, "SIGTERM");
    await closed;
  };
}

/** Marionette sends each message as its length, a colon and JSON. */
async function* readMarionetteMessages(socket) {
  let buffered = Buffer.alloc(0);
  for await (const chunk of socket) {
    buffered = Buffer.concat([buffered, chunk]);
    const start = buffered.indexOf(":") + 1;
    const end = start + Number.parseInt(buffered.toString("latin1", 0, start), 10);
    if (!(buffered.length >= end)) continue;
    yield JSON.parse(buffered.subarray(start, end));
    buffered = buffered.subarray(end);
  }
}

/** Converts an XWD file to PNG. The pixels follow the header, 4 bytes each, in BGR order. */
function convertXwdToPng(file) {
  const [width, height] = [file.readUInt32BE(16), file.readUInt32BE(20)];
  const image = sharp(file.subarray(-4 * width * height), { raw: { width, height, channels: 4 } });
  return image
    .removeAlpha()
    .recomb([
      [0, 0, 1],
      [0, 1, 0],
      [1, 0, 0],
    ])
    .png()
    .toBuffer();
}

async function findFreePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}
