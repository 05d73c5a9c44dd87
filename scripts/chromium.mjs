import { existsSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { chromium } from "playwright-core";

const EXECUTABLE_NAMES = [
  "chromium-headless-shell",
  "chromium",
  "chromium-browser",
  "google-chrome",
  "/Applications/Chromium.app/Contents/MacOS/Chromium",
  "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];

/** Launches the system's Chromium under Playwright. It can connect only to 127.0.0.1. */
export function launchChromium(options = {}) {
  const directories = process.env.PATH.split(delimiter);
  const executablePath = EXECUTABLE_NAMES.flatMap((name) =>
    directories.map((directory) => resolve(directory, name)),
  ).find(existsSync);
  if (!executablePath) throw new Error("Chromium is not installed. Run: sh scripts/setup.sh test");
  const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"];
  return chromium.launch({ executablePath, args, ...options });
}
