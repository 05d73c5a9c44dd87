// Windows has no process groups. A job object contains a process and its descendants, and kills them when its handle is
// closed, which the system does when the owner is killed.
import { createRequire } from "node:module";
import type Koffi from "koffi";
import { tryOrUndefined } from "./system.ts";

export interface JobObject {
  /** Kills all its processes. */
  close(): void;
  getResidentBytes(): number;
}

const [SET_QUOTA, TERMINATE, QUERY_INFO] = [0x100, 0x1, 0x1000];
const [PROCESS_ID_LIST, EXTENDED_LIMITS] = [3, 9];
const KILL_ON_CLOSE = 0x2000;
/** The sizes and offsets of three structures on 64-bit Windows. */
const LIMITS = { size: 144, flags: 16 };
const ID_LIST = { size: 8 + 8 * 256, count: 4, ids: 8 };
const COUNTERS = { size: 72, workingSet: 16 };

let kernel: ReturnType<typeof loadKernel> | undefined;

/**
 * Assigns `pid` to a new job object. Returns `undefined` if the optional koffi is missing, or the process has exited.
 */
export function createJobObject(pid: number): JobObject | undefined {
  kernel ??= tryOrUndefined(loadKernel);
  if (!kernel) return undefined;
  const { createJob, setLimits, assign, query, getMemoryInfo, closeHandle, withProcess } = kernel;
  const job = createJob(null, null);
  if (!job) return undefined;
  const limits = Buffer.alloc(LIMITS.size);
  limits.writeUInt32LE(KILL_ON_CLOSE, LIMITS.flags);
  const isAssigned =
    setLimits(job, EXTENDED_LIMITS, limits, limits.length) &&
    withProcess(pid, SET_QUOTA | TERMINATE, (handle) => assign(job, handle));
  if (!isAssigned) return void closeHandle(job);

  return {
    close: () => closeHandle(job),
    getResidentBytes() {
      const [list, counters] = [Buffer.alloc(ID_LIST.size), Buffer.alloc(COUNTERS.size)];
      query(job, PROCESS_ID_LIST, list, list.length, null);
      let bytes = 0;
      for (let index = 0; index < list.readUInt32LE(ID_LIST.count); index++) {
        const memberPid = list.readUInt32LE(ID_LIST.ids + 8 * index);
        if (withProcess(memberPid, QUERY_INFO, (handle) => getMemoryInfo(handle, counters, counters.length)))
          bytes += Number(counters.readBigUInt64LE(COUNTERS.workingSet));
      }
      return bytes;
    },
  };
}

function loadKernel() {
  const koffi: typeof Koffi = createRequire(import.meta.url)("koffi");
  if (koffi.sizeof("void *") !== 8) return undefined;
  const library = koffi.load("kernel32.dll");
  const openProcess = library.func("void *OpenProcess(uint32_t, int, uint32_t)");
  const closeHandle = library.func("int CloseHandle(void *)");
  return {
    createJob: library.func("void *CreateJobObjectW(void *, void *)"),
    setLimits: library.func("int SetInformationJobObject(void *, int, void *, uint32_t)"),
    assign: library.func("int AssignProcessToJobObject(void *, void *)"),
    query: library.func("int QueryInformationJobObject(void *, int, void *, uint32_t, void *)"),
    getMemoryInfo: library.func("int K32GetProcessMemoryInfo(void *, void *, uint32_t)"),
    closeHandle,
    /** Whether the process could be opened, and `callback` succeeded. */
    withProcess(pid: number, access: number, callback: (handle: unknown) => number): boolean {
      const handle = openProcess(access, 0, pid);
      const didSucceed = Boolean(handle && callback(handle));
      if (handle) closeHandle(handle);
      return didSucceed;
    },
  };
}
