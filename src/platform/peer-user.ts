// Identifies the user at the other end of a loopback connection, from Linux's socket tables.

import { once } from "node:events";
import { createReadStream, readFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, isIPv4, type Socket } from "node:net";
import { endianness } from "node:os";
import { createInterface } from "node:readline";
import { getSystemErrorCode } from "../common/errors.ts";
import { isLinux } from "./system.ts";

/** A table is read in chunks, and a row can be missed between two chunks while other sockets close. */
const MAX_SCANS = 3;
const SOCKET_TABLE_ROW = /^ *\d+: (\w+:\w+ \w+:\w+) \S+ \S+ \S+ \S+ +(\d+) +\S+ (\d+)/;
/** An IPv6 socket with an IPv4 peer is listed under a mapped address. */
const IPV4_MAPPED_PREFIX = new RegExp(`\\b${toTableFormat("00000000000000000000ffff")}`, "g");

/** The other end of a connection. */
export interface Peer {
  uid: number;
  socketInode: string;
}

let nextScan: { targetEndpoints: Set<string>; peers: Promise<Map<string, Peer>> } | undefined;
let lastScan: Promise<unknown> = Promise.resolve();

/**
 * Returns `undefined` if the other end of `socket` has closed or is not on this machine.
 * Rejects if the socket tables cannot be read, as with `EMFILE`.
 */
export async function findPeer(socket: Socket): Promise<Peer | undefined> {
  const { remoteAddress, remotePort, localAddress, localPort } = socket;
  if (!remoteAddress || !remotePort || !localAddress || !localPort) return undefined;
  const pair = `${formatEndpoint(remoteAddress, remotePort)} ${formatEndpoint(localAddress, localPort)}`;
  const endpoints = pair.replace(IPV4_MAPPED_PREFIX, "");
  for (let scanCount = 0; scanCount < MAX_SCANS && !socket.destroyed; scanCount++) {
    const peer = await findPeerInNextScan(endpoints);
    if (peer) return peer;
  }
  return undefined;
}

/** Tests the lookup on a connection to ourselves, since some sandboxes and emulators have empty tables. */
export async function canIdentifyPeerUser(host: string): Promise<boolean> {
  if (!isLinux) return false;
  const server = createServer();
  let client: Socket | undefined;
  try {
    if (isOverflowUid(process.geteuid?.())) return false;
    await once(server.listen(0, host), "listening");
    const { address, port } = server.address() as AddressInfo;
    server.on("connection", (socket) => socket.on("error", () => {}).resume());
    client = connect(port, address);
    await Promise.all([once(server, "connection"), once(client, "connect")]);
    return (await findPeer(client))?.uid === process.geteuid?.();
  } catch {
    return false;
  } finally {
    client?.destroy();
    server.close();
  }
}

/** In a user namespace, all unmapped users appear as the overflow uid, which is usually that of the user `nobody`. */
function isOverflowUid(uid: number | undefined): boolean {
  if (uid !== Number(readFileSync("/proc/sys/kernel/overflowuid", "utf8"))) return false;
  return !readFileSync("/proc/self/uid_map", "utf8").includes("4294967295");
}

/** One scan runs at a time, and serves all the connections that were queued before it started. */
async function findPeerInNextScan(endpoints: string): Promise<Peer | undefined> {
  if (!nextScan) {
    const targetEndpoints = new Set<string>();
    const peers = lastScan.then(() => {
      nextScan = undefined;
      return scanSocketTables(targetEndpoints);
    });
    nextScan = { targetEndpoints, peers };
    lastScan = peers.catch(() => {});
  }
  nextScan.targetEndpoints.add(endpoints);
  return (await nextScan.peers).get(endpoints);
}

async function scanSocketTables(targetEndpoints: Set<string>): Promise<Map<string, Peer>> {
  const peers = new Map<string, Peer>();
  for (const table of ["/proc/net/tcp", "/proc/net/tcp6"]) {
    const input = createReadStream(table, "latin1");
    try {
      for await (const row of createInterface({ input })) {
        const [, rowEndpoints = "", uid, inode = "0"] = SOCKET_TABLE_ROW.exec(row) ?? [];
        const endpoints = rowEndpoints.replace(IPV4_MAPPED_PREFIX, "");
        // A socket that its process has closed has no inode, and is listed as root's.
        if (targetEndpoints.has(endpoints) && inode !== "0")
          peers.set(endpoints, { uid: Number(uid), socketInode: inode });
        if (peers.size === targetEndpoints.size) return peers;
      }
    } catch (error) {
      // A kernel without IPv6 has no second table.
      if (getSystemErrorCode(error) !== "ENOENT") throw error;
    } finally {
      input.destroy();
    }
  }
  return peers;
}

function formatEndpoint(address: string, port: number): string {
  return `${toTableFormat(toHexAddress(address))}:${port.toString(16).toUpperCase().padStart(4, "0")}`;
}

function toHexAddress(address: string): string {
  if (isIPv4(address)) return Buffer.from(address.split(".").map(Number)).toString("hex");
  const toHexGroup = (group: string) => (isIPv4(group) ? toHexAddress(group) : group.padStart(4, "0"));
  const [head = "", tail = ""] = address.split("::").map((half) => half.split(":").map(toHexGroup).join(""));
  return head + tail.padStart(32 - head.length, "0");
}

/** The tables print an address as 32-bit words in the machine's byte order. */
function toTableFormat(hex: string): string {
  const bytes = Buffer.from(hex, "hex");
  return (endianness() === "LE" ? bytes.swap32() : bytes).toString("hex").toUpperCase();
}
