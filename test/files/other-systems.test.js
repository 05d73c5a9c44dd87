// Simulates how other distributions and Homebrew install the converters, with stubs that wrap the local ones.
import { chmodSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { programs } from "../../src/engines/programs.ts";
import { getLinuxInstallCommand } from "../../src/platform/packages.ts";
import { createDocx } from "../documents/make-office.js";
import { findOnPath } from "../documents/support.js";
import { createToneInput, encodeMedia } from "../media/clips.js";
import { createConfigFlags, renderThumbnail, startCli, startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import { expectQuadrants, measureColorFraction, measureContrast, RED } from "../support/images.js";
import { createStubJobs, createStubProgram, stubFormats } from "../support/stubs.js";

const readSample = (name) => readFileSync(getSamplePath(name));

function createScriptDirectory(scripts) {
  const directory = createTempDirectory(
    Object.fromEntries(Object.entries(scripts).map(([name, lines]) => [name, `#!/bin/sh\n${lines}\n`])),
  );
  for (const name of Object.keys(scripts)) chmodSync(join(directory, name), 0o755);
  return directory;
}

async function requestThumbnail(name, content, options) {
  const server = await startServer(createTempDirectory({ [name]: content }), options);
  return server.thumbnail(name).finally(server.stop);
}

test("Ubuntu's Chromium snap stub is skipped in favor of Chrome, and alone is reported as not installed", async () => {
  const stub = { "chromium-browser": "[ -x /snap/bin/absent-chromium ] || exit 1" };
  const chrome = { "google-chrome": `exec ${findOnPath("chromium")} "$@"` };
  const renderWithPrograms = (scripts) =>
    requestThumbnail("a.html", readSample("page.html"), { env: { PATH: createScriptDirectory(scripts) } });
  await expectQuadrants((await renderWithPrograms({ ...stub, ...chrome })).data);
  expect((await renderWithPrograms(stub)).error.message).toContain("is not installed");
});

test("LibreOffice.app is preferred to Homebrew's wrapper, which cannot convert legacy formats", async () => {
  const sofficePath = findOnPath("soffice");
  const contents = "Applications/LibreOffice.app/Contents";
  const HOME = createScriptDirectory({ [`${contents}/MacOS/soffice`]: `exec ${sofficePath} "$@"` });
  mkdirSync(join(HOME, contents, "Resources"));
  symlinkSync(join(dirname(sofficePath), "services"), join(HOME, contents, "Resources/services"));
  const env = { PATH: createScriptDirectory({ soffice: `exec ${sofficePath} "$@"` }) };
  const settings = { sandbox: "off" };
  expect((await requestThumbnail("a.rtf", readSample("memo.rtf"), { env, settings })).error.code).toBe(
    "unsupported",
  );
  const { data } = await requestThumbnail("a.rtf", readSample("memo.rtf"), {
    env: { ...env, HOME },
    settings,
  });
  expect(await measureContrast(data)).toBeGreaterThan(3);
});

test.each(["off", "all"])("LD_LIBRARY_PATH is passed to a converter (sandbox %s)", async (sandbox) => {
  const libraries = createTempDirectory({ "libown.so": "" });
  const ffmpeg = createStubProgram(
    `[ "$LD_LIBRARY_PATH" = ${libraries} -a -e ${libraries}/libown.so ] || exit 127; exec ${findOnPath("ffmpeg")} "$@"`,
  );
  const options = {
    env: { LD_LIBRARY_PATH: `${libraries}::.` },
    settings: { sandbox, programs: { ffmpeg } },
  };
  expect(
    await measureContrast((await requestThumbnail("a.mp4", readSample("clip.mp4"), options)).data),
  ).toBeGreaterThan(3);
});

test("documents and HTML pages render with the user's fonts in the sandbox", async () => {
  const fontkit = await import("fontkit");
  const font = readSample("blocks.ttf");
  const { familyName } = fontkit.create(font);
  const style = `<w:rFonts w:ascii="${familyName}"/><w:color w:val="DC1E1E"/><w:sz w:val="200"/>`;
  const root = createTempDirectory({
    "a.docx": createDocx(`<w:p><w:r><w:rPr>${style}</w:rPr><w:t>IIII</w:t></w:r></w:p>`),
    "a.html": `<p style="font: 200px '${familyName}'; color: #dc1e1e; margin: 0">IIII`,
  });
  async function measureTextCoverage(env) {
    const server = await startServer(root, { env: { XDG_DATA_HOME: "", ...env } });
    const measureRedFraction = async (name) => measureColorFraction((await server.thumbnail(name)).data, RED);
    return Promise.all([measureRedFraction("a.docx"), measureRedFraction("a.html")]).finally(server.stop);
  }
  const withoutUserFont = await measureTextCoverage({ HOME: createTempDirectory() });
  const withUserFont = await measureTextCoverage({
    HOME: join(createTempDirectory({ "a & b/.local/share/fonts/b.ttf": font }), "a & b"),
  });
  for (const index of [0, 1]) expect(withUserFont[index]).toBeGreaterThan(1.5 * withoutUserFont[index]);
});

test("FFmpeg's exit status 255 for a corrupt file (6.1 and later) is not treated as an external kill", async () => {
  const ffmpeg = createStubProgram(`${findOnPath("ffmpeg")} "$@" || exit 255`);
  const completeFile = await encodeMedia("wma", createToneInput(2));
  await expect(
    renderThumbnail("a.wma", completeFile.subarray(0, 300), { programs: { ffmpeg } }),
  ).rejects.toMatchObject({
    code: "corrupt",
  });
  const outcome = await renderThumbnail("a.wma", completeFile.subarray(0, completeFile.length >> 1)).catch(
    (error) => error,
  );
  expect(outcome.code).not.toBe("busy");
});

test("thumb succeeds after being suspended for longer than its timeout", async () => {
  const jobs = createStubJobs();
  const settings = { formats: stubFormats, limits: { deadlineMs: { "*": 4000 } } };
  const file = join(createTempDirectory({ a: jobs.gated() }), "a");
  const { child, done } = startCli([
    "thumb",
    file,
    "-o",
    join(createTempDirectory(), "a.webp"),
    ...createConfigFlags(settings),
  ]);
  await expect.poll(jobs.started, { timeout: 20_000 }).toHaveLength(1);
  child.kill("SIGSTOP");
  await sleep(4500);
  child.kill("SIGCONT");
  await sleep(100);
  jobs.open();
  expect(await done).toMatchObject({ status: 0 });
});

test.each([
  ["ID=debian", /apt-get install chromium-headless-shell$/],
  ['ID=linuxmint\nID_LIKE="ubuntu debian"', /google-chrome-stable|snap install chromium/],
  ['ID="rocky"\nID_LIKE="rhel centos fedora"', /dnf install chromium$/],
  ["ID=manjaro\nID_LIKE=arch", /pacman -S chromium$/],
  ["ID=alpine", /apk add chromium$/],
  ['ID="opensuse-leap"\nID_LIKE="suse opensuse"', /zypper install chromium$/],
  ["ID=nixos", /^this system's package manager/],
])("getLinuxInstallCommand returns the distribution's command for %j", (osRelease, command) => {
  expect(getLinuxInstallCommand(osRelease, programs.chromium, false)).toMatch(command);
});
