// Linux system call numbers. Each entry is `name:x64:arm64`, without the last part if arm64 lacks the call.

/** Calls that act only on the process itself, on its open files, or on paths that Landlock checks. */
const ALLOWED = `
  read:0:63 write:1:64 readv:19:65 writev:20:66 pread64:17:67 pwrite64:18:68 preadv:295:69 pwritev:296:70
  preadv2:327:286 pwritev2:328:287 lseek:8:62 close:3:57 close_range:436:436 dup:32:23 dup2:33 dup3:292:24
  pipe:22 pipe2:293:59 stat:4 fstat:5:80 lstat:6 newfstatat:262:79 statx:332:291 statfs:137:43
  fstatfs:138:44 access:21 faccessat:269:48 faccessat2:439:439 readlink:89 readlinkat:267:78 getdents:78
  getdents64:217:61 getcwd:79:17 chdir:80:49 fchdir:81:50 creat:85 mkdir:83 mkdirat:258:34 rmdir:84
  unlink:87 unlinkat:263:35 rename:82 renameat:264:38 renameat2:316:276 link:86 linkat:265:37 symlink:88
  symlinkat:266:36 umask:95:166 ftruncate:77:46 fallocate:285:47 fsync:74:82 fdatasync:75:83 flock:73:32
  fadvise64:221:223 readahead:187:213 sendfile:40:71 copy_file_range:326:285 memfd_create:319:279 mmap:9:222
  mprotect:10:226 munmap:11:215 mremap:25:216 madvise:28:233 msync:26:227 mincore:27:232 brk:12:214
  membarrier:324:283 pkey_alloc:330:289 pkey_free:331:290 pkey_mprotect:329:288 get_mempolicy:239:236 poll:7
  ppoll:271:73 select:23 pselect6:270:72 epoll_create:213 epoll_create1:291:20 epoll_ctl:233:21
  epoll_wait:232 epoll_pwait:281:22 eventfd:284 eventfd2:290:19 timerfd_create:283:85 timerfd_settime:286:86
  recvfrom:45:207 recvmsg:47:212 shutdown:48:210 accept:43:202 accept4:288:242 getsockname:51:204
  getpeername:52:205 getsockopt:55:209 setsockopt:54:208 fork:57 vfork:58 execve:59:221 exit:60:93
  exit_group:231:94 wait4:61:260 waitid:247:95 futex:202:98 set_robust_list:273:99 set_tid_address:218:96
  rseq:334:293 arch_prctl:158 prctl:157:167 rt_sigaction:13:134 rt_sigprocmask:14:135 rt_sigreturn:15:139
  rt_sigsuspend:130:133 rt_sigtimedwait:128:137 rt_sigpending:127:136 sigaltstack:131:132
  restart_syscall:219:128 pause:34 alarm:37 setitimer:38:103 clock_gettime:228:113 clock_getres:229:114
  clock_nanosleep:230:115 nanosleep:35:101 gettimeofday:96:169 time:201 times:100:153 getrusage:98:165
  getrlimit:97:163 getrandom:318:278 uname:63:160 sysinfo:99:179 getcpu:309:168 getpid:39:172
  getppid:110:173 gettid:186:178 getpgrp:111 getpgid:121:155 getsid:124:156 getuid:102:174 geteuid:107:175
  getgid:104:176 getegid:108:177 getresuid:118:148 getresgid:120:150 getgroups:115:158 capget:125:90
  getpriority:140:141 sched_yield:24:124 sched_getaffinity:204:123 sched_getparam:143:121
  sched_getscheduler:145:120 sched_get_priority_min:147:126 sched_get_priority_max:146:125`;

/**
 * Calls that report success and do nothing. Converters need them to succeed, but Landlock does not check them. They
 * would change an original's attributes, leave the process group, reprioritize another process or open a port.
 */
const IGNORED = `
  chmod:90 fchmod:91:52 fchmodat:268:53 fchmodat2:452:452 chown:92 fchown:93:55 lchown:94 fchownat:260:54
  utime:132 utimes:235 futimesat:261 utimensat:280:88 setsid:112:157 setpgid:109:154 setpriority:141:140
  sched_setaffinity:203:122 sched_setscheduler:144:119 bind:49:200 listen:50:201`;

/** Calls that no decoder makes unless it is compromised. */
const FATAL = `
  ptrace:101:117 process_vm_readv:310:270 process_vm_writev:311:271 pidfd_getfd:438:438 mount:165:40
  umount2:166:39 pivot_root:155:41 setns:308:268 open_by_handle_at:304:265 init_module:175:105
  finit_module:313:273 kexec_load:246:104 reboot:169:142`;

/** Calls that are referenced by name. */
const NAMED = `
  open:2 openat:257:56 clone:56:220 socket:41:198 socketpair:53:199 connect:42:203 sendto:44:206
  sendmsg:46:211 ioctl:16:29 fcntl:72:25 prlimit64:302:261 kill:62:129 tkill:200:130 tgkill:234:131`;

/** Returns the numbers for `arch`, by name. */
export function getSyscallTables(arch: string = process.arch) {
  const parseTable = (table: string) => {
    const numbers: Record<string, number> = {};
    for (const entry of table.trim().split(/\s+/)) {
      const [name = "", x64, arm64] = entry.split(":");
      const number = arch === "x64" ? x64 : arm64;
      if (number) numbers[name] = Number(number);
    }
    return numbers;
  };
  return {
    allowed: parseTable(ALLOWED),
    ignored: parseTable(IGNORED),
    fatal: parseTable(FATAL),
    named: parseTable(NAMED),
  };
}
