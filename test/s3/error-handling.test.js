import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { inspect } from "../../dist/index.js";
import { runCli } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { expectColor, GREEN, RED } from "../support/images.js";
import { S3_CREDENTIALS } from "../support/s3.js";
import {
  createSolidPng,
  getCenterColor,
  getErrorCode,
  shiftClocks,
  simulateLargeTree,
  useS3,
} from "./support.js";

const fixture = useS3();
const setEnvVariables = (variables) => {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
};

test("the service retries throttling, 5xx and broken connections, and caches no failure", async () => {
  const { url } = await fixture.s3.makeBucket({
    a: await createSolidPng(RED),
    b: await createSolidPng(GREEN),
  });
  const service = await fixture.serve(url);
  const faults = [
    { status: 503, code: "SlowDown" },
    { status: 500, code: "InternalError" },
    { drop: true },
    { truncateAfter: 9 },
  ];
  fixture.proxy.fault = ({ key }) => key === "a" && faults.pop();
  expectColor(await getCenterColor(await service.thumbnail("a")), RED);
  expect(faults).toEqual([]);

  for (const [fault, getListStatus, code, messagePattern] of [
    [{ status: 429 }, 503, "busy", /S3 is busy/],
    [{ status: 403, code: "InvalidObjectState" }, 409, "archived", /archived. Restore it/],
    [{ status: 403, code: "AccessDenied" }, 502, "storage-refused", /s3:GetObject/],
  ]) {
    fixture.proxy.fault = ({ key }) => key === "b" && fault;
    const response = await service.get("thumbnail", { path: "b" });
    expect([response.status, await response.json()]).toEqual([
      getListStatus,
      { code, message: expect.stringMatching(messagePattern) },
    ]);
  }
  fixture.proxy.fault = undefined;
  expectColor(await getCenterColor(await service.thumbnail("b")), GREEN);
});

test("the service serves nothing, even from the cache, while a policy file cannot be checked", async () => {
  const { url } = await fixture.s3.makeBucket({ "a/b.png": await createSolidPng(RED) });
  fixture.proxy.fault = simulateLargeTree;
  const service = await fixture.serve(url);
  await service.thumbnail("a/b.png");
  shiftClocks(30_001);
  fixture.proxy.fault = ({ key }) => key === "a/proofsheet.json" && { status: 403, code: "AccessDenied" };
  expect(await getErrorCode(service.thumbnail("a/b.png"))).toBe("storage-refused");
});

test("errors identify invalid credentials and a missing bucket, and contain no key", async () => {
  const { url } = await fixture.s3.makeBucket({ a: "text" });
  const runServe = (root, env) =>
    runCli(["serve", root, "--port", "0", "--cache-dir", createTempDirectory()], { env });
  const [wrongSecretResult, missingBucketResult] = await Promise.all([
    runServe(url, { AWS_SECRET_ACCESS_KEY: "made-up-wrong" }),
    runServe("s3://missing"),
  ]);
  expect(wrongSecretResult.stderr).toContain("does not accept the AWS credentials (SignatureDoesNotMatch)");
  expect(wrongSecretResult.stderr).not.toContain("made-up");
  expect([missingBucketResult.status, missingBucketResult.stderr]).toEqual([
    1,
    expect.stringContaining("s3://missing: The bucket does not exist"),
  ]);
  setEnvVariables({ AWS_ACCESS_KEY_ID: "unknown" });
  await expect(inspect(`${url}/a`)).rejects.toThrow("credentials (InvalidAccessKeyId)");
});

test("an AWS profile provides keys, an endpoint and a region, or a credential_process", async () => {
  const { url } = await fixture.s3.makeBucket({ a: "text" });
  const processCredentials = {
    Version: 1,
    AccessKeyId: S3_CREDENTIALS.accessKeyId,
    SecretAccessKey: S3_CREDENTIALS.secretAccessKey,
  };
  const directory = createTempDirectory({ "keys.json": JSON.stringify(processCredentials) });
  const endpoint = `endpoint_url = ${fixture.proxy.url}`;
  const files = createTempDirectory({
    config: `[profile work]\nregion = eu-west-2\n${endpoint}\n[profile made]\n${endpoint}\ncredential_process = cat ${directory}/keys.json\n[profile bare]\n${endpoint}\n`,
    credentials: `[work]\naws_access_key_id = ${S3_CREDENTIALS.accessKeyId}\naws_secret_access_key = ${S3_CREDENTIALS.secretAccessKey}\n`,
  });
  // AWS_ENDPOINT_URL stays set, so that a bug in profile parsing cannot send requests to another host.
  setEnvVariables({
    AWS_ACCESS_KEY_ID: "",
    AWS_SECRET_ACCESS_KEY: "",
    AWS_REGION: "",
    AWS_CONFIG_FILE: join(files, "config"),
    AWS_SHARED_CREDENTIALS_FILE: join(files, "credentials"),
  });
  const inspectWithProfile = (AWS_PROFILE) => {
    setEnvVariables({ AWS_PROFILE });
    return inspect(`${url}/a`);
  };
  expect(await inspectWithProfile("work")).toMatchObject({ size: 4 });
  expect(fixture.proxy.take()[0].headers.authorization).toContain("/eu-west-2/s3/");
  expect(await inspectWithProfile("made")).toMatchObject({ size: 4 });
  await expect(inspectWithProfile("bare")).rejects.toThrow("There are no AWS keys");
  await expect(inspectWithProfile("other")).rejects.toThrow('The AWS profile "other" does not exist.');

  const { getCurrentAccount } = await import("../../src/storage/backends/s3/account.ts");
  setEnvVariables({ AWS_PROFILE: "work", AWS_ENDPOINT_URL: "" });
  expect((await getCurrentAccount()).endpoint.origin).toBe(fixture.proxy.url);
});

test("the client switches to a bucket's region, and never uses a redirect's host", async () => {
  const { url } = await fixture.s3.makeBucket({ a: "text" });
  const headers = { "x-amz-bucket-region": "eu-north-1", location: `${fixture.proxy.url}/b/elsewhere` };
  const getRegion = (request) => request.headers.authorization.split("/")[2];
  fixture.proxy.fault = (request) =>
    getRegion(request) !== "eu-north-1" && { status: 301, code: "PermanentRedirect", headers };
  expect(await inspect(`${url}/a`)).toMatchObject({ size: 4 });
  expect(fixture.proxy.take().map((request) => `${request.key} ${getRegion(request)}`)).toEqual([
    "a us-east-1",
    "a eu-north-1",
    "a eu-north-1",
  ]);
});

test("a custom storage is retried, read by ETag and validated", async () => {
  const [data, calls] = [await createSolidPng(GREEN), []];
  const file = { size: data.length, etag: "1" };
  const failures = [() => Promise.reject(new Error("down")), async () => data.subarray(1)];
  const storage = {
    name: "own",
    stat: async (path) => (path === "a" ? file : path === "bad" ? { size: 1 } : undefined),
    list: async (directory, cursor) =>
      directory ? { files: [] } : cursor ? { files: [{ name: "a", ...file }] } : { files: [], next: "2" },
    read(path, range) {
      calls.push([path, range]);
      return failures.pop()?.() ?? data.subarray(range.start, range.end);
    },
  };
  const service = await fixture.serve(storage);
  expectColor(await getCenterColor(await service.thumbnail("a")), GREEN);
  expect(calls).toEqual(Array(3).fill(["a", { start: 0, end: data.length, etag: "1" }]));
  await expect(service.thumbnail("bad")).rejects.toThrow("a size and an etag");
  expect(await service.names()).toEqual(["a"]);
  await expect(fixture.serve({ name: "half", stat() {} })).rejects.toThrow("name, stat, list and read");
});

test("a system suspend does not exhaust a call's retries", async () => {
  let callCount = 0;
  async function stat(path) {
    if (path !== "a.txt") return undefined;
    if (callCount++ > 0) return { size: 1, etag: "1" };
    shiftClocks(60_000);
    throw new Error("The connection did not outlive the suspension.");
  }
  const list = async () => ({ files: [] });
  const service = await fixture.serve({ name: "suspended", stat, list, read: async () => Buffer.from("a") });
  expect(await (await service.get("raw", { path: "a.txt" })).text()).toBe("a");
});

test.each([0, 1000])(
  "a listing with endless pages of %i names returns 413 and is not retried",
  async (length) => {
    const files = Array.from({ length }, (_, index) => ({ name: `${index}`, size: 1, etag: "1" }));
    let pageCount = 0;
    const list = async () => ({ files, next: `${++pageCount}` });
    const service = await fixture.serve({ name: "endless", stat() {}, list, read() {} });
    const getListStatus = async () => (await service.get("list", { path: "." })).status;
    expect(await getListStatus()).toBe(413);
    const previousPageCount = pageCount;
    expect([await getListStatus(), pageCount]).toEqual([413, previousPageCount]);
  },
);
