// The C library's functions that Node does not expose, called through the optional package koffi.
import { createRequire } from "node:module";
import { getSystemErrorName } from "node:util";
import type Koffi from "koffi";
import { createResourceError } from "../../common/errors.ts";
import { probeFileDescriptors } from "../resource-probes.ts";
import { isLinux, tryOrUndefined } from "../system.ts";

export type Libc = ReturnType<typeof bindLibc>;

/** Every sandbox needs Linux. */
export const canConfine = isLinux;
/** Deno's `fs` and `net` reject a descriptor that the C library has returned. */
export const canUseNativeFds = !process.versions.deno;
/** Deno rewrites a child's command line and reads the project's config files, so it cannot start inside a sandbox. */
export const canStartConfined = !process.versions.deno;
/** The system call numbers and struct layouts in this directory are those of 64-bit x86 and Arm. */
const isSupported = isLinux && ["x64", "arm64"].includes(process.arch);
const MIN_FREE_DESCRIPTORS = 4;
let libc: Libc | undefined;

/** Returns `undefined` on another system or architecture, or if koffi does not load. */
export function loadLibc(): Libc | undefined {
  if (!isSupported) return undefined;
  libc ??= tryOrUndefined(() => bindLibc(createRequire(import.meta.url)("koffi")));
  // A transient failure must not leave a child unconfined.
  const resource = libc ? undefined : probeFileDescriptors(MIN_FREE_DESCRIPTORS);
  if (resource) throw createResourceError(resource);
  return libc;
}

/** Like `loadLibc`, for code that runs only if the parent could load it. */
export function requireLibc(): Libc {
  const loaded = loadLibc();
  if (!loaded) throw new Error("The package koffi does not load.");
  return loaded;
}

function bindLibc(koffi: typeof Koffi) {
  const library = koffi.load(null);
  const syscall = library.func("long syscall(long, long, long, long, long)");
  const toArgument = (value: number | ArrayBufferView = 0) =>
    typeof value === "number" ? value : koffi.address(value);
  return {
    /** Passes a buffer as its address. Returns a negative errno on failure. */
    syscall(number: number, ...args: (number | ArrayBufferView)[]): number {
      const result = syscall(number, ...[0, 1, 2, 3].map((index) => toArgument(args[index])));
      return result < 0 ? -koffi.errno() : result;
    },
    /** The caller must keep `buffer` reachable for as long as the address is in use. */
    getAddress: (buffer: ArrayBufferView): bigint => koffi.address(buffer),
    prctl: library.func("int prctl(int, long, long, long, long)"),
    close: library.func("int close(int)"),
    fcntl: library.func("int fcntl(int, int, long)"),
    ioctl: library.func("int ioctl(int, unsigned long, void *)"),
    poll: library.func("int poll(void *, unsigned long, int)"),
    execve: library.func("int execve(const char *, const char **, const char **)"),
    getrlimit: library.func("int getrlimit(int, void *)"),
    setrlimit: library.func("int setrlimit(int, void *)"),
    socketpair: library.func("int socketpair(int, int, int, void *)"),
    sendmsg: library.func("long sendmsg(int, void *, int)"),
    recvmsg: library.func("long recvmsg(int, void *, int)"),
    /** Returns `result`, or throws the error of the last call, `name`, if `result` is negative. */
    checkResult(name: string, result: number): number {
      if (result >= 0) return result;
      const code = getSystemErrorName(-koffi.errno());
      throw Object.assign(new Error(`${name} failed with ${code}.`), { code, syscall: name });
    },
  };
}
