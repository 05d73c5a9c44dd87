// A minimal Node server that responds to every request with the bytes of FILE. Usage: node minimal-server.mjs FILE
import { readFileSync } from "node:fs";
import { createServer } from "node:http";

const bytes = readFileSync(process.argv[2]);
const headers = { "content-type": "image/webp", "content-length": bytes.length };
const server = createServer((_, response) => response.writeHead(200, headers).end(bytes));
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/`));
