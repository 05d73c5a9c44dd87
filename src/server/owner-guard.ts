// Without a token, the server reads with its user's permissions, so it must reject other users and a proxy's clients.
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { getSystemErrorCode, ProofsheetError } from "../common/errors.ts";
import { findPeer } from "../platform/peer-user.ts";
import { findProxyProgram } from "../platform/proxy-programs.ts";
import { isOwnUser } from "../platform/system.ts";
import type { Guard } from "./http.ts";

/** Request headers that only proxies, tunnels and CDNs add. */
const PROXY_HEADER =
  /^(forwarded|via|cdn-loop|x-varnish|x-scheme|(x-|true-|fastly-|x-cluster-)?(real|client)-ip|(x-forwarded|x-original|x-envoy|x-amzn|x-azure|cf|fly|ngrok|tailscale)-.+)$/;

/** Returns a guard that admits only direct connections from this process's user and from root. */
export function createOwnerGuard(): Guard {
  const admittedSockets = new WeakSet<Socket>();

  async function checkPeer(socket: Socket): Promise<undefined> {
    try {
      const peer = await findPeer(socket);
      if (!peer || !(peer.uid === 0 || isOwnUser(peer.uid))) throw createOtherUserError();
      const proxyProgram = findProxyProgram(peer);
      if (proxyProgram) throw createProxyError(`its connection is from ${proxyProgram}`);
    } catch (cause) {
      const code = getSystemErrorCode(cause);
      if (!code) throw cause;
      const message = `The server cannot identify the connecting user now (${code}).`;
      throw new ProofsheetError("busy", message, { cause });
    }
    admittedSockets.add(socket);
  }

  return ({ node }) => {
    if (!node) throw createOtherUserError();
    const { incoming } = node;
    const forwardingReason = detectForwarding(incoming);
    if (forwardingReason) throw createProxyError(forwardingReason);
    return admittedSockets.has(incoming.socket) ? undefined : checkPeer(incoming.socket);
  };
}

/** Returns the reason why the request appears to be forwarded, or `undefined` if there is none. */
function detectForwarding({ headers, httpVersion, socket }: IncomingMessage): string | undefined {
  for (const name in headers) if (PROXY_HEADER.test(name)) return `it has the header ${name}`;
  if (httpVersion === "1.0") return "it uses HTTP/1.0, as nginx does";
  const hostPort = Number(/:(\d+)$/.exec(headers.host ?? "")?.[1] ?? 80);
  const { localPort = hostPort } = socket;
  return hostPort === localPort ? undefined : `its Host header names port ${hostPort}, not ${localPort}`;
}

function createProxyError(reason: string): ProofsheetError {
  return new ProofsheetError(
    "denied",
    `This request appears to come through a proxy or tunnel: ${reason}. Behind a proxy, start the server with a token in PROOFSHEET_TOKEN.`,
  );
}

function createOtherUserError(): ProofsheetError {
  return new ProofsheetError(
    "denied",
    "This server accepts requests only from the user who started it. For another user or a proxy, start it with a token in PROOFSHEET_TOKEN.",
  );
}
