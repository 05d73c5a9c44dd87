// FFmpeg can seek only in a file that it opens by path, or over HTTP. A sandboxed FFmpeg can do neither. So seccomp
// suspends its `socket` call, and this process answers with one end of a Unix socket pair, which reaches only itself.
import { closeSync } from "node:fs";
import { Socket } from "node:net";
import { constants } from "node:os";
import { promisify } from "node:util";
import { requireLibc } from "./libc.ts";
import { LISTENER_IOCTLS } from "./seccomp.ts";

const [AF_UNIX, SOCK_STREAM, SOCK_CLOEXEC, POLLIN] = [1, 1, 0x80000, 1];
const NOTIFICATION_BYTES = 80;
/** Node cannot exit while a thread of its pool is blocked. */
const POLL_TIMEOUT_MS = 500;

/** Waits for a converter to create a socket, and returns its peer. Returns `undefined` after a short timeout. */
export async function acceptBrokeredSocket(listenerFd: number): Promise<Socket | undefined> {
  const libc = requireLibc();
  const readyCount = await promisify(libc.poll.async)(
    new Int32Array([listenerFd, POLLIN]),
    1,
    POLL_TIMEOUT_MS,
  );
  const notification = Buffer.alloc(NOTIFICATION_BYTES);
  // Each ioctl fails if the converter was killed during its call.
  if (readyCount !== 1 || libc.ioctl(listenerFd, LISTENER_IOCTLS.receive, notification) < 0) return undefined;
  const id = notification.readBigInt64LE();
  const respond = (fd: number) => {
    const error = fd < 0 ? -constants.errno.EMFILE >>> 0 : 0;
    libc.ioctl(listenerFd, LISTENER_IOCTLS.respond, new BigInt64Array([id, BigInt(fd), BigInt(error)]));
  };
  const pair = new Int32Array(2);
  if (libc.socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) return void respond(-1);
  const [localFd = 0, remoteFd = 0] = pair;
  respond(
    libc.ioctl(listenerFd, LISTENER_IOCTLS.addFd, new BigInt64Array([id, BigInt(remoteFd) << 32n, 0n])),
  );
  closeSync(remoteFd);
  return new Socket({ fd: localFd });
}
