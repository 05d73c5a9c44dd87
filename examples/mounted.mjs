// proofsheet under /files in a server of your own, which decides who sees what.
//
//     node examples/mounted.mjs DIR [PORT]
import { randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { createService } from "proofsheet";

const [root = ".", port = "4701"] = process.argv.slice(2);
const page = await readFile(new URL("plain.html", import.meta.url));

// Stands in for your own sign-in: whoever opens the owner's link gets this session.
const ownerSession = randomUUID();
const sessions = new Map([[ownerSession, { role: "owner" }]]);
const userOf = (request) => sessions.get(/(?:^|; )session=([^;]*)/.exec(request.headers.cookie ?? "")?.[1]);

const files = await createService({
  root,
  basePath: "/files",
  // Asked about every path: those requested, entries of listings, children of collages, assets of HTML pages.
  // It goes by the user that the sign-in found, never by a header: a client can send any header it likes.
  authorize: (_request, path, req) =>
    req.user?.role === "owner" || path.split("/")[0].toLowerCase() !== "private",
});

const server = createServer((request, response) => {
  request.user = userOf(request);
  if (/^\/files($|[/?])/.test(request.url)) return files.listener(request, response);
  if (request.url === "/") return response.writeHead(200, { "Content-Type": "text/html" }).end(page);
  if (request.url !== `/sign-in/${ownerSession}`) return response.writeHead(404).end();
  const cookie = `session=${ownerSession}; Path=/; HttpOnly; SameSite=Lax`;
  response.writeHead(303, { "Set-Cookie": cookie, Location: "/" }).end();
});

server.listen(Number(port), "127.0.0.1", () => {
  const url = `http://127.0.0.1:${server.address().port}`;
  console.log(`Guests: ${url}/\nOwner, who also sees private/: ${url}/sign-in/${ownerSession}`);
});

for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, async () => {
    server.close();
    server.closeAllConnections();
    await files.close();
  });
}
