import { randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { createCameraHeic } from "../images/make/camera.js";
import { BLUE, expectColor, expectQuadrants, GREEN, measureColorFraction, RED } from "../support/images.js";
import {
  createSolidPng,
  getCenterColor,
  getErrorCode,
  shiftClocks,
  simulateLargeTree,
  useS3,
} from "./support.js";

const fixture = useS3();
const createPolicyJson = (...globs) => JSON.stringify({ deny: globs });

describe.each([
  ["a small tree", undefined],
  ["a large tree", simulateLargeTree],
])("%s", (_, fault) => {
  async function startService(objects, options) {
    const prefixedEntries = Object.entries(objects).map(([key, content]) => [`top/${key}`, content]);
    const bucket = await fixture.s3.makeBucket({
      ...Object.fromEntries(prefixedEntries),
      "topless.txt": "outside",
    });
    fixture.proxy.fault = fault;
    const service = await fixture.serve(`${bucket.url}/top`, options);
    return { ...service, put: (key, content) => bucket.put(`top/${key}`, content) };
  }

  test("needs at most three requests for a small object, none when cached, and one to revalidate", async () => {
    const service = await startService({
      "a/b.png": await createSolidPng(RED),
      "a/proofsheet.json": createPolicyJson("x"),
    });
    await service.names("a");
    shiftClocks(5001);
    fixture.proxy.take();
    expectColor(await getCenterColor(await service.thumbnail("a/b.png")), RED);
    expect(fixture.proxy.take().length).toBeLessThanOrEqual(3);
    expect((await service.thumbnail("a/b.png")).cache).toBe("memory");
    expect(fixture.proxy.take()).toEqual([]);
    shiftClocks(5001);
    await Promise.all([1, 2, 3].map(() => service.thumbnail("a/b.png")));
    expect(fixture.proxy.take()).toHaveLength(1);

    await service.put("a/b.png", await createSolidPng(BLUE));
    shiftClocks(5001);
    expectColor(await getCenterColor(await service.thumbnail("a/b.png")), BLUE);
  });

  test("applies the policy and authorize to listings, files and collages", async () => {
    const [red, green] = [await createSolidPng(RED), await createSolidPng(GREEN)];
    const deniedKeys = [
      "a/b/secret.png",
      "a/b/mine.png",
      "a/b/theirs.png",
      "a/b/.hidden.png",
      "a/b/flag.png",
      "a/b/.env",
      "broken/a.png",
      "home/Library/a.png",
    ];
    const service = await startService(
      {
        ...Object.fromEntries(deniedKeys.map((key) => [key, red])),
        "proofsheet.json": createPolicyJson("secret*"),
        "a/proofsheet.json": createPolicyJson("b/mine.png"),
        "a/b/open.png": green,
        "a/b/server.key": "secret",
        "broken/proofsheet.json": "{",
        "home/.zshrc": "#",
      },
      { deny: ["flag.png"], authorize: (_request, path) => !path.includes("theirs") },
    );
    for (const path of [...deniedKeys, "a/b/server.key", "a/proofsheet.json", "../topless.txt"])
      expect((await service.get("raw", { path })).status, path).toBe(403);
    expect(await service.names("a/b")).toEqual(["open.png"]);
    expect(await service.list("broken")).toMatchObject({ code: "denied" });
    const collage = Buffer.from(
      await (await service.get("thumbnail", { path: "a", wait: 30_000 })).arrayBuffer(),
    );
    expect(await measureColorFraction(collage, GREEN)).toBeGreaterThan(0.02);
    expect(await measureColorFraction(collage, RED)).toBe(0);

    await service.put("a/b/proofsheet.json", createPolicyJson("open.png"));
    shiftClocks(fault ? 30_001 : 5001);
    expect(await getErrorCode(service.thumbnail("a/b/open.png"))).toBe("denied");
  });

  test("supports keys with special characters and directory markers", async () => {
    const keys = ["a+b", "a b", "100%", "%2e%2e", "a..b", "é&<?#'(1)*", "back\\slash", "d+ %/in"];
    const service = await startService({
      ...Object.fromEntries(keys.map((key) => [key, `is ${key}`])),
      "empty/": "",
    });
    expect((await service.names()).sort()).toEqual([...keys.slice(0, -1), "d+ %", "empty"].sort());
    expect([await service.names("d+ %"), await service.names("empty")]).toEqual([["in"], []]);
    shiftClocks(5001);
    for (const path of keys) expect(await (await service.get("raw", { path })).text()).toBe(`is ${path}`);
    for (const path of ["less.txt", "x".repeat(200), "%2e%2e/topless.txt"])
      expect((await service.get("raw", { path })).status, path).toBe(404);
  });
});

test("/api/list omits keys that are not valid paths, and allows a key that is also a prefix", async () => {
  const { url } = await fixture.s3.makeBucket({
    "top/both-": "file",
    "top/both/in": "inner",
    "top/mark-": "",
    "top/mark/in": "x",
    "top/dots/a": "x",
    "top/gap/a": "x",
  });
  // MinIO rejects such keys, but Amazon S3 accepts them.
  const rewrite = (xml) =>
    xml
      .replace(/(both|mark)-</g, "$1<")
      .replace("top/dots/", "top/../")
      .replace("top/gap/", "top//");
  for (const isLarge of [false, true]) {
    fixture.proxy.fault = (request) =>
      (isLarge && simulateLargeTree(request)) || (request.isListing && { rewrite });
    const service = await fixture.serve(`${url}/top`);
    const { entries } = await service.list();
    expect(entries.map(({ type, name }) => `${type} ${name}`)).toEqual([
      "folder both",
      "folder mark",
      "file both",
    ]);
    expect(await service.names("both")).toEqual(["in"]);
    expect(await (await service.get("raw", { path: "both/in" })).text()).toBe("inner");
  }
});

test("/api/list requests each S3 page once, and never returns a partial listing", async () => {
  const names = Array.from({ length: 1010 }, (_, index) => `${index}.txt`);
  const { url } = await fixture.s3.makeBucket(Object.fromEntries(names.map((name) => [name, "x"])));
  const service = await fixture.serve(url);
  fixture.proxy.fault = ({ query }) => query["continuation-token"] && { status: 403, code: "AccessDenied" };
  expect(await service.list()).toMatchObject({ code: "storage-refused" });

  const truncations = [
    (xml) => xml.slice(0, xml.lastIndexOf("<Contents>")),
    (xml) => xml.replace(/<Contents>.*?<\/Contents>/, ""),
    (xml) => xml.replace(/<NextContinuationToken>.*?<\/NextContinuationToken>/, ""),
  ];
  fixture.proxy.fault = () => truncations.length > 0 && { rewrite: truncations.pop() };
  fixture.proxy.take();
  const listed = [];
  for (let cursor = ""; cursor !== null; ) {
    const page = await service.list(".", { limit: 400, ...(cursor && { cursor }) });
    listed.push(...page.entries.map(({ name }) => name));
    cursor = page.next;
  }
  expect(listed).toEqual(names);
  expect(fixture.proxy.take()).toHaveLength(3 + 2);
});

test("a web page loads its assets through the policy, and is rendered again when one changes", async () => {
  const createImgTag = (src) => `<img src="${src}" style="display:block;width:100%;height:200px">`;
  const bucket = await fixture.s3.makeBucket({
    "site/index.html": `<!doctype html><body>${createImgTag("../a.png")}${createImgTag("no/b.png")}${createImgTag("gone.png")}`,
    "a.png": await createSolidPng(GREEN),
    "site/no/b.png": await createSolidPng(RED),
    "site/no/proofsheet.json": createPolicyJson("*"),
  });
  const service = await fixture.serve(bucket.url, { assets: true });
  const { data } = await service.thumbnail("site/index.html");
  expect(await measureColorFraction(data, GREEN)).toBeGreaterThan(0.1);
  expect(await measureColorFraction(data, RED)).toBe(0);
  await bucket.put("a.png", await createSolidPng(BLUE));
  shiftClocks(5001);
  expect(await measureColorFraction((await service.thumbnail("site/index.html")).data, BLUE)).toBeGreaterThan(
    0.1,
  );
});

test("/api/raw reads only the requested range, and an entire object in a few requests", async () => {
  const content = randomBytes(6_000_000);
  const service = await fixture.serve((await fixture.s3.makeBucket({ a: content })).url);
  const rangeResponse = await service.get(
    "raw",
    { path: "a" },
    { headers: { range: "bytes=3000001-3000100" } },
  );
  expect([rangeResponse.status, Buffer.from(await rangeResponse.arrayBuffer())]).toEqual([
    206,
    content.subarray(3_000_001, 3_000_101),
  ]);
  expect(fixture.proxy.take().every(({ bytes }) => bytes < 100_000)).toBe(true);
  const fullResponse = await service.get("raw", { path: "a" });
  expect(Buffer.from(await fullResponse.arrayBuffer()).equals(content)).toBe(true);
  expect(fixture.proxy.take().length).toBeLessThan(12);
});

test("/api/events reports changes in a watched directory", async () => {
  const bucket = await fixture.s3.makeBucket({ "a/old.txt": "x" });
  const service = await fixture.serve(bucket.url);
  const events = (await service.get("events", { path: "a" })).body.pipeThrough(new TextDecoderStream());
  let text = "";
  for await (const chunk of events) {
    if (text === "")
      await Promise.all([
        bucket.put("a/new.txt", "x"),
        bucket.put("a/.env", "x"),
        bucket.remove("a/old.txt"),
      ]);
    text += chunk;
    if (text.includes("removed")) break;
  }
  expect(text).toMatch(/"changed":\[\{"name":"new.txt"[^}]*\}\],"removed":\["old.txt"\]/);
});

test("/api/thumbnail returns a draft of an object, then the final image", async () => {
  const { get } = await fixture.serve(
    (await fixture.s3.makeBucket({ "a.heic": await createCameraHeic() })).url,
  );
  for (const [status, headers] of [
    [203, { "x-thumbnail-draft": "1" }],
    [200, {}],
  ]) {
    const response = await get("thumbnail", { path: "a.heic", wait: 30_000 }, { headers });
    expect(response.status).toBe(status);
    await expectQuadrants(Buffer.from(await response.arrayBuffer()));
  }
});
