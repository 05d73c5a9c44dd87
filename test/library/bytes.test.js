import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, createReadStream, openSync, readdirSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { zipSync } from "fflate";
import { describe, expect, test } from "vitest";
import { inspect, ProofsheetError, thumbnail, thumbnails } from "../../dist/index.js";
import { builtInFormats } from "../../src/formats/table.ts";
import { runCli, startCli } from "../support/built.js";
import { createTempDirectory, getSamplePath, repoRoot } from "../support/files.js";
import { BLUE, createSolidImage, expectQuadrants, measureColorFraction, RED } from "../support/images.js";
import { createTrackedTempDirectory, listOpenFiles } from "../support/processes.js";

const photo = readFileSync(getSamplePath("photo.jpg"));
const listOpenTempFiles = () => listOpenFiles(process.pid, join(tmpdir(), ".proofsheet-"));
const getFailureText = async (promise) => {
  const error = await promise.then(() => "no error").catch((reason) => reason);
  expect(error).toBeInstanceOf(ProofsheetError);
  await expect.poll(listOpenTempFiles).toEqual([]);
  return `${error.code}: ${error.message}`;
};

/** Returns an infinite stream that counts the bytes read from it in `bytesConsumed`. */
function createInfiniteStream(head, filler = Buffer.alloc(16_384)) {
  const stream = new Readable({
    highWaterMark: 0,
    read() {
      const chunk = stream.bytesConsumed === 0 ? Buffer.from(head) : filler;
      stream.bytesConsumed += chunk.length;
      this.push(chunk);
    },
  });
  return Object.assign(stream, { bytesConsumed: 0 });
}

describe("input types", () => {
  const padded = Buffer.concat([Buffer.from("pad"), photo, Buffer.from("pad")]);
  test.each(
    Object.entries({
      Buffer: () => photo,
      "part of a Uint8Array": () => new Uint8Array(padded.buffer, padded.byteOffset + 3, photo.length),
      ArrayBuffer: () => new Uint8Array(photo).buffer,
      Blob: () => new Blob([photo]),
      File: () => new File([photo], "a.jpg"),
      "Node stream": () => createReadStream(getSamplePath("photo.jpg"), { highWaterMark: 100 }),
      "web stream": () => new Response(photo).body,
      async *"async iterable"() {
        yield photo;
      },
    }),
  )("thumbnail() and inspect() accept: %s", async (_, createInput) => {
    await expectQuadrants((await thumbnail(createInput())).data);
    expect(await inspect(createInput())).toEqual(await inspect(getSamplePath("photo.jpg")));
    await expect.poll(listOpenTempFiles).toEqual([]);
  });

  test.each(builtInFormats.map(({ sample }) => sample))(
    "thumbnail() returns the same result for the bytes and the path of %s",
    async (name) => {
      const copy = join(createTempDirectory({ [name]: readFileSync(getSamplePath(name)) }), name);
      expect(await thumbnail(readFileSync(copy), { name })).toEqual(await thumbnail(copy));
    },
  );

  test("thumbnails() renders several images from one stream", async () => {
    const results = await thumbnails(Readable.from([photo]), [{ width: 40 }, { width: 20, type: "png" }]);
    expect(results.map(({ width, type }) => `${width} ${type}`)).toEqual(["40 webp", "20 png"]);
  });

  test("thumbnail() loses no data from a stream that has another data listener", async () => {
    const observedChunks = [];
    const stream = Readable.from([photo.subarray(0, 50), photo.subarray(50)]).on("data", (chunk) =>
      observedChunks.push(chunk),
    );
    await expectQuadrants((await thumbnail(stream)).data);
    expect(Buffer.concat(observedChunks)).toEqual(photo);
  });

  test("invalid inputs and options are rejected with bad-request", async () => {
    const consumedStream = Readable.from([photo]);
    await consumedStream.toArray();
    const lockedStream = new Response(photo).body;
    lockedStream.getReader();
    const inputs = [
      undefined,
      null,
      7,
      {},
      [1],
      Object.create(null),
      Promise.resolve(photo),
      "",
      "a\0b",
      consumedStream,
      lockedStream,
    ];
    const calls = [
      ...inputs.flatMap((input) => [() => thumbnail(input), () => inspect(input)]),
      () => thumbnail(new URL("s4://bucket/a.jpg")),
      () => thumbnail(Readable.from(["text"])),
      () => thumbnail(createReadStream(join(createTempDirectory(), "missing"))),
      () => thumbnail(createReadStream(join(createTempDirectory(), "missing")), { widht: 1 }),
      () => thumbnail(new ReadableStream({ pull: (controller) => controller.error(new Error("Lost")) })),
      () => thumbnail(new PassThrough().destroy()),
      ...[null, "a.jpg", 7, [], { name: 7 }, { signal: {} }, { root: 7 }].flatMap((options) => [
        () => thumbnail(photo, options),
        () => thumbnails(photo, [{}], options),
        () => inspect(photo, options),
      ]),
    ];
    for (const call of calls) expect(await getFailureText(call()), String(call)).toMatch(/^bad-request/);
  });
});

describe("the name option", () => {
  const table = Buffer.from("fruit,price\npear,2\n");

  test("selects the text format, and defaults from a File, a Blob's type or a file stream", async () => {
    const results = await Promise.all([
      thumbnail(table),
      thumbnail(table, { name: "C:\\fakepath\\A.CSV" }),
      thumbnail(table, { name: `${"é".repeat(5000)}.csv` }),
      thumbnail(new File([table], "a.csv")),
      thumbnail(new Blob([table], { type: "text/csv" })),
      thumbnail(createReadStream(getSamplePath("prices.csv"))),
    ]);
    expect(results.map(({ format }) => format)).toEqual(["text", ...Array(5).fill("table")]);
  });

  const names = [
    "",
    ".",
    "..",
    "../x",
    "/etc/passwd",
    ".env",
    "id_rsa",
    "a.key",
    "proofsheet.json",
    "a\0b",
    "x".repeat(300),
  ];
  test.each([...names, "\ud800", "Thumbs.db", "denied.jpg"])(
    "treats %j only as a format hint",
    async (name) => {
      await expectQuadrants((await thumbnail(photo, { name, deny: ["denied.jpg"] })).data);
    },
  );

  test("never lets a web page load assets", async () => {
    const root = createTempDirectory({ "a.css": "body { background: red !important }" });
    const links = ["a.css", join(root, "a.css")].map((href) => `<link rel="stylesheet" href="${href}">`);
    const page = Buffer.from(`<html>${links.join("")}<body style="background: rgb(${BLUE})">`);
    const { data } = await thumbnail(page, { name: join(root, "a.html"), root, assets: true });
    expect(await measureColorFraction(data, BLUE)).toBeGreaterThan(0.9);
  });
});

describe("stream limits", () => {
  const limits = { sourceBytes: { jpeg: "100K" }, uploadBytes: "2M" };

  test.each([
    ["its format's limit", photo, /^too-large.*sourceBytes.jpeg/, 130_000],
    [
      "the upload limit, if the format is detected from the end of the file",
      zipSync({ a: photo }),
      /^too-large.*uploadBytes/,
      2_200_000,
    ],
    ["a header that matches no format", Buffer.from([0, 1, 2, 3]), /^unsupported/, 130_000],
  ])("a stream is destroyed at %s", async (_, head, message, maxBytes) => {
    const stream = createInfiniteStream(head);
    expect(await getFailureText(thumbnail(stream, { limits }))).toMatch(message);
    expect([stream.bytesConsumed < maxBytes, stream.destroyed]).toEqual([true, true]);
  });

  test("thumbnail() reads only the start of a text stream, and inspect() reads all of it", async () => {
    const lines = Buffer.from("12:00:00 INFO the ferry has left\n".repeat(500));
    const stream = createInfiniteStream(lines, lines);
    const fullText = Buffer.concat(Array(60).fill(lines));
    expect(await thumbnail(stream)).toEqual(await thumbnail(join(createTempDirectory({ a: fullText }), "a")));
    expect(stream.bytesConsumed).toBeLessThan(300_000);
    expect((await inspect(Readable.from(Array(60).fill(lines)))).size).toBe(fullText.length);
  });

  test("streams are queued without blocking path inputs, and a stalled one times out if others wait", async () => {
    const options = { queue: { admitted: 1, stalledMs: 100 } };
    const stalled = thumbnail(new PassThrough(), options).catch(({ code }) => code);
    await expectQuadrants((await thumbnail(getSamplePath("photo.jpg"), options)).data);
    expect(await Promise.race([stalled, sleep(250, "waiting")])).toBe("waiting");
    const next = thumbnail(photo, options);
    expect(await Promise.race([stalled, next])).toBe("timeout");
    await expectQuadrants((await next).data);
  });

  test("time spent suspended does not count toward queue.stalledMs", async () => {
    const options = { queue: { admitted: 1, stalledMs: 300 } };
    async function* generateAfterSuspension() {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1400);
      await sleep(50);
      yield photo;
    }
    const [first] = await Promise.all([
      thumbnail(generateAfterSuspension(), options),
      thumbnail(photo, options),
    ]);
    await expectQuadrants(first.data);
  });
});

describe("temporary file cleanup", () => {
  test("runs on abort, for a stream that is being read or is still queued", async () => {
    const controller = new AbortController();
    const streams = [new PassThrough(), createInfiniteStream(photo)];
    const calls = streams.map((stream) =>
      thumbnail(stream, { queue: { admitted: 1 }, signal: controller.signal }),
    );
    await expect.poll(listOpenTempFiles).toHaveLength(1);
    controller.abort("enough");
    expect((await Promise.allSettled(calls)).map(({ reason }) => reason)).toEqual(["enough", "enough"]);
    expect(streams.map(({ destroyed }) => destroyed)).toEqual([true, true]);
    expect(streams[1].bytesConsumed).toBeLessThanOrEqual(photo.length);
    await expect.poll(listOpenTempFiles).toEqual([]);
  });

  // A process that is not dumpable, as after `setuid`, cannot share its fds with children unless it is root's.
  test.each([1, 0])("leaves nothing after SIGKILL, with dumpable set to %i", async (dumpable) => {
    const temp = createTrackedTempDirectory();
    const script = `
      import { readFileSync } from "node:fs";
      import koffi from "koffi";
      import { thumbnail } from "./dist/index.js";
      koffi.load("libc.so.6").func("int prctl(int, long)")(4, ${dumpable});
      thumbnail(process.stdin);
      console.log((await thumbnail(readFileSync("samples/photo.jpg"))).format);`;
    const env = { ...process.env, ...temp.env };
    const child = spawn(process.execPath, ["--input-type=module", "-e", script], { cwd: repoRoot, env });
    child.stdin.write(photo);
    const [outputChunk] = await Promise.race([once(child.stdout, "data"), once(child.stderr, "data")]);
    child.kill("SIGKILL");
    expect(String(outputChunk)).toBe("jpeg\n");
    await temp.expectNoLeaks();
  });
});

describe("a relative path with a root", async () => {
  const [red, blue] = await Promise.all([RED, BLUE].map((color) => createSolidImage(color).png().toBuffer()));
  const parentDirectory = createTempDirectory({ "root/a.png": red, "root/sub/a.png": blue, "out.png": blue });
  const root = join(parentDirectory, "root");

  test("is resolved against the root, and may start with the root's path", async () => {
    const relativeRoot = relative(".", root);
    for (const [path, rootOption] of [
      ["a.png", root],
      ["a.png", relativeRoot],
      [join(relativeRoot, "a.png"), relativeRoot],
    ])
      expect(
        await measureColorFraction((await thumbnail(path, { root: rootOption })).data, RED),
      ).toBeGreaterThan(0.9);
    expect(await getFailureText(thumbnail("missing.png", { root }))).toMatch(/^not-found/);
    expect(await getFailureText(inspect("../out.png", { root }))).toMatch(/^denied/);
  });

  test("is resolved against the working directory first on the command line", async () => {
    for (const [cwd, color] of [
      [parentDirectory, RED],
      [join(root, "sub"), BLUE],
    ]) {
      const output = join(createTempDirectory(), "a.webp");
      await runCli(["thumb", "a.png", "--root", root, "-o", output], { cwd });
      expect(await measureColorFraction(readFileSync(output), color)).toBeGreaterThan(0.9);
    }
    const { stderr } = await runCli(["thumb", "a.png", "--root", root, "-o", join(root, "a.png")], {
      cwd: parentDirectory,
    });
    expect(stderr).toContain("originals are never written to");
  });
});

describe("standard input", () => {
  const runCliWithStdin = (args, input) => {
    const { child, done } = startCli(args);
    input.pipe(child.stdin.on("error", () => input.destroy()));
    return done;
  };

  test("is read by thumb - and info -", async () => {
    const directory = createTempDirectory();
    await runCliWithStdin(["thumb", "-", "-o", join(directory, "a.png")], Readable.from([photo]));
    await expectQuadrants(join(directory, "a.png"));
    const rows = Buffer.from("pear,2\n".repeat(1000));
    const { status } = await runCliWithStdin(
      ["thumb", "-", "--name", "../b.csv", "--out-dir", directory],
      createInfiniteStream(rows, rows),
    );
    expect([status, readdirSync(directory)]).toEqual([0, ["a.png", "b.csv.webp"]]);
    const { stdout } = await runCliWithStdin(
      ["info", "-", "--name", "b.csv", "--json"],
      Readable.from([rows]),
    );
    expect(JSON.parse(stdout)).toMatchObject([{ path: "-", format: "table", size: 7000 }]);
  });

  test("is not overwritten when it is the output file", async () => {
    const path = join(createTempDirectory({ "a.jpg": photo }), "a.jpg");
    const fd = openSync(path);
    const { status } = await runCli(["thumb", "-", "-o", path], { stdio: [fd, "pipe", "pipe"] });
    closeSync(fd);
    expect([status, readFileSync(path)]).toEqual([1, photo]);
  });

  test.each([[["-", "-"]], [["a.jpg", "--name", "a"]]])("info %j exits with status 2", async (args) => {
    expect((await runCli(["info", ...args])).status).toBe(2);
  });
});
