// Identifies proxies that forward a request unchanged, by the process that owns the connection. Linux only.
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { LRUCache } from "lru-cache";
import { getSystemErrorCode } from "../common/errors.ts";
import type { Peer } from "./peer-user.ts";

/**
 * Programs that add no header by default, as `/proc/PID/comm` names them, truncated to 15 characters.
 * From 1.29.7, nginx also uses HTTP/1.1, so its requests cannot be distinguished from direct ones.
 */
const PROXY_PROGRAM =
  /^(nginx|openresty|angie|haproxy|socat|stunnel4?|rinetd|redir|frpc|docker-proxy|rootlessport|systemd-socket-)$/;

/** By pid. Reading every name costs several milliseconds, and a name changes only with `exec`. */
const programNames = new LRUCache<string, string>({
  max: 65_536,
  ttl: 1000,
  memoMethod: (pid) => readIfAccessible(() => readFileSync(`/proc/${pid}/comm`, "latin1").trim()) ?? "",
});

/** Returns the name of the proxy program that owns the socket of `peer`, if one does. */
export function findProxyProgram(peer: Peer): string | undefined {
  for (const pid of readdirSync("/proc")) {
    const name = /^\d+$/.test(pid) ? programNames.memo(pid) : "";
    if (PROXY_PROGRAM.test(name) && canOwnSocket(pid, peer)) return name;
  }
  return undefined;
}

function canOwnSocket(pid: string, { uid, socketInode }: Peer): boolean {
  const descriptors = readIfAccessible(() => readdirSync(`/proc/${pid}/fd`));
  const targets = descriptors?.map((fd) => readIfAccessible(() => readlinkSync(`/proc/${pid}/fd/${fd}`)));
  if (targets?.some(Boolean)) return targets.includes(`socket:[${socketInode}]`);
  // The descriptors of another user's process are not readable, so any proxy that runs as the peer's user counts.
  const status = readIfAccessible(() => readFileSync(`/proc/${pid}/status`, "latin1"));
  return /^Uid:\s+\d+\s+(\d+)/m.exec(status ?? "")?.[1] === `${uid}`;
}

/** Returns `undefined` if the process has exited or is not accessible. Any other error, such as `EMFILE`, is thrown. */
function readIfAccessible<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch (error) {
    if (["ENOENT", "ESRCH", "EACCES", "EPERM"].includes(getSystemErrorCode(error) ?? "")) return undefined;
    throw error;
  }
}
