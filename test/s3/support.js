import { afterAll, afterEach, beforeAll, beforeEach, vi } from "vitest";
import { createService } from "../../dist/index.js";
import { createTempDirectory } from "../support/files.js";
import { createSolidImage, decodePixels } from "../support/images.js";
import { startProxy, startS3 } from "../support/s3.js";

/** Starts one S3 server for the test file, and for each test a proxy that the AWS environment variables point to. */
export function useS3() {
  const fixture = {};
  const services = [];
  beforeAll(async () => {
    fixture.s3 = await startS3();
  });
  afterAll(() => fixture.s3.stop());
  beforeEach(async () => {
    fixture.proxy = await startProxy(fixture.s3);
    for (const [name, value] of Object.entries(fixture.proxy.env)) vi.stubEnv(name, value);
  });
  afterEach(async () => {
    await Promise.all(services.splice(0).map((service) => service.close()));
    await fixture.proxy.stop();
    vi.restoreAllMocks();
  });
  fixture.serve = async (root, options) => {
    const service = await createService({ root, cacheDir: createTempDirectory(), ...options });
    services.push(service);
    const get = (route, query, init) =>
      service.fetch(new Request(`http://localhost/api/${route}?${new URLSearchParams(query)}`, init));
    const list = async (path = ".", query = {}) => (await get("list", { path, ...query })).json();
    const listNames = async (path) => (await list(path)).entries.map(({ name }) => name);
    return { ...service, get, list, names: listNames };
  };
  return fixture;
}

/** Advances this process's clocks by `ms`, so that cached object store responses expire without waiting. */
export function shiftClocks(ms) {
  for (const clock of [performance, Date]) {
    const getPreviousTime = clock.now.getMockImplementation?.() ?? clock.now.bind(clock);
    vi.spyOn(clock, "now").mockImplementation(() => getPreviousTime() + ms);
  }
}

/** A proxy fault that marks recursive listings as truncated, so that a tree appears too large for one listing. */
export function simulateLargeTree({ isListing, query }) {
  const truncationXml = "<IsTruncated>true</IsTruncated><NextContinuationToken>more</NextContinuationToken>";
  return (
    isListing &&
    !query.delimiter && { rewrite: (xml) => xml.replace(/<IsTruncated>.*?<\/IsTruncated>/, truncationXml) }
  );
}

export const createSolidPng = (color) => createSolidImage(color).png().toBuffer();
export const getCenterColor = async ({ data }) => (await decodePixels(data)).at(0.5, 0.5);
export const getErrorCode = (promise) =>
  promise.then(
    () => "drawn",
    ({ code }) => code,
  );
