// Serves ipx on the same route as proofsheet. Usage: node ipx-server.mjs ROOT
import { createServer } from "node:http";
import { createIPX, ipxFSStorage } from "ipx";

const ipx = createIPX({ storage: ipxFSStorage({ dir: process.argv[2] }) });

const server = createServer(async (request, response) => {
  const path = new URL(request.url, "http://localhost").searchParams.get("path");
  try {
    response.end((await ipx(path, { resize: "360x240", fit: "inside", format: "webp" }).process()).data);
  } catch (error) {
    response.writeHead(500).end(error.message);
  }
}).listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/`));
