import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { renderThumbnail, startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import { expectQuadrants, measureColorFraction, RED } from "../support/images.js";
import { createTrackedTempDirectory, killProcess } from "../support/processes.js";
import { findOnPath, writeShellScript } from "./support.js";

const readSample = (name) => readFileSync(getSamplePath(name));

/**
 * Lists `pid` and its descendants. Chromium's helpers overwrite their environment, so only the parent PID identifies
 * them.
 */
function listDescendants(pid) {
  try {
    const childPidLists = readdirSync(`/proc/${pid}/task`).map((thread) =>
      readFileSync(`/proc/${pid}/task/${thread}/children`),
    );
    const command = readFileSync(`/proc/${pid}/cmdline`, "latin1").replaceAll("\0", " ");
    return [
      { pid, command },
      ...(childPidLists.join(" ").match(/\d+/g) ?? []).map(Number).flatMap(listDescendants),
    ];
  } catch {
    return [];
  }
}

async function startSampleServer(name, settings) {
  const extension = name.split(".")[1];
  const files = Object.fromEntries(
    [0, 1, 2, 3].map((number) => [`${number}.${extension}`, readSample(name)]),
  );
  const temp = createTrackedTempDirectory();
  const server = await startServer(createTempDirectory(files), { env: temp.env, settings });
  let requestCount = 0;
  return {
    find: (pattern) => listDescendants(server.child.pid).filter(({ command }) => pattern.test(command)),
    async expectNextRendered() {
      const { data, error } = await server.thumbnail(`${requestCount++}.${extension}`);
      expect(error).toBeUndefined();
      expect(await measureColorFraction(data, RED)).toBeGreaterThan(0.03);
    },
    async stop() {
      await server.stop();
      await temp.expectNoLeaks();
    },
  };
}

const KIT_COMMAND_PATTERN = /^\S*node \S*office-kit/;

test.each([
  ["LibreOffice", "letter.docx", KIT_COMMAND_PATTERN],
  ["Chromium", "page.html", /^(?!\/bin\/sh)(?!.*--type=).*--remote-debugging-pipe/],
  ["Chromium's renderer", "page.html", /--type=renderer/],
])(
  "%s is reused between jobs and restarts after it is killed while idle or busy",
  async (_name, name, pattern) => {
    const { find, expectNextRendered, stop } = await startSampleServer(name);
    const sendSignal = (signalName) => {
      expect(find(pattern)).not.toEqual([]);
      for (const { pid } of find(pattern)) killProcess(pid, signalName);
    };
    await expectNextRendered();
    const initialProcesses = find(pattern);
    await expectNextRendered();
    expect(find(pattern)).toEqual(initialProcesses);

    sendSignal("SIGKILL");
    await expectNextRendered();

    sendSignal("SIGSTOP");
    const pendingRender = expectNextRendered();
    await new Promise((resolve) => setTimeout(resolve, 500));
    sendSignal("SIGKILL");
    await pendingRender;
    await stop();
  },
);

test.each(["No usable sandbox!", "Check failed: sys_chroot(/proc/self/fdinfo/) == 0"])(
  "an unconfined child starts Chromium with its own sandbox unless run as root, and retries without it after: %s",
  async (errorMessage) => {
    const logPath = `${createTempDirectory()}/log`;
    const chromiumPath = findOnPath("chromium-headless-shell") ?? findOnPath("chromium");
    const chromium = writeShellScript(
      "chromium",
      `case "$*" in
      *--no-sandbox*) echo without >> ${logPath}; exec ${chromiumPath} "$@";;
      *) echo with >> ${logPath}; echo "${errorMessage}" >&2; exit 1;;
    esac`,
    );
    await expectQuadrants(
      (await renderThumbnail("a.html", readSample("page.html"), { programs: { chromium }, sandbox: "off" }))
        .data,
    );
    expect(readFileSync(logPath, "utf8")).toBe(process.getuid() === 0 ? "without\n" : "with\nwithout\n");
  },
);
