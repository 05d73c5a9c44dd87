// Passes an open file over a Unix socket. Node's own IPC can pass only sockets.
import { type Libc, requireLibc } from "./libc.ts";

const [SOL_SOCKET, SCM_RIGHTS, MSG_NOSIGNAL, MSG_CMSG_CLOEXEC] = [1, 1, 0x4000, 0x40000000];
/** One buffer holds a `msghdr`, its `iovec`, a `cmsghdr` with one fd, and the one byte of data that is required. */
const [IOVEC_OFFSET, CONTROL_OFFSET, FD_OFFSET, DATA_OFFSET] = [56, 72, 88, 96];
const message = Buffer.allocUnsafeSlow(DATA_OFFSET + 8);

function prepareMessage(libc: Libc, fd: number): Buffer {
  const address = libc.getAddress(message);
  const getFieldAddress = (offset: number) => address + BigInt(offset);
  new BigUint64Array(message.buffer).set([
    ...[0n, 0n, getFieldAddress(IOVEC_OFFSET), 1n],
    ...[getFieldAddress(CONTROL_OFFSET), BigInt(DATA_OFFSET - CONTROL_OFFSET), 0n],
    ...[getFieldAddress(DATA_OFFSET), 1n, BigInt(FD_OFFSET + 4 - CONTROL_OFFSET)],
  ]);
  new Int32Array(message.buffer, FD_OFFSET - 8).set([SOL_SOCKET, SCM_RIGHTS, fd]);
  return message;
}

export function sendDescriptor(socketFd: number, fd: number): void {
  const libc = requireLibc();
  libc.checkResult("sendmsg", libc.sendmsg(socketFd, prepareMessage(libc, fd), MSG_NOSIGNAL));
}

/** Blocks until the next descriptor arrives on `socketFd`. */
export function receiveDescriptor(socketFd: number): number {
  const libc = requireLibc();
  libc.checkResult("recvmsg", libc.recvmsg(socketFd, prepareMessage(libc, -1), MSG_CMSG_CLOEXEC));
  const fd = message.readInt32LE(FD_OFFSET);
  if (fd >= 0) return fd;
  // The kernel discards a descriptor if the receiver has no free number for it.
  throw Object.assign(new Error("recvmsg returned no descriptor."), { code: "EMFILE", syscall: "recvmsg" });
}
