import { parseEnv } from "node:util";
import { isMac, isRunningAsRoot, isWindows, readTextOrEmpty } from "./system.ts";

/** The package names of one program, by package manager. An omitted name defaults to Debian's. */
export interface Packages extends Partial<Record<PackageManager | "brew" | "winget", string>> {
  apt: string;
  /** A complete command, for when Ubuntu has no such package. */
  onUbuntu?: string;
  /** A complete command, for when winget has no such package. */
  onWindows?: string;
}

type PackageManager = keyof typeof managers;

/** `systems` are values of ID and ID_LIKE in os-release. */
const managers = {
  apt: {
    systems: ["debian", "ubuntu"],
    install: "apt-get install",
    reinstall: "apt-get install --reinstall",
  },
  dnf: { systems: ["fedora", "rhel"], install: "dnf install", reinstall: "dnf reinstall" },
  pacman: { systems: ["arch"], install: "pacman -S", reinstall: "pacman -S" },
  apk: { systems: ["alpine"], install: "apk add", reinstall: "apk fix" },
  zypper: { systems: ["suse", "opensuse"], install: "zypper install", reinstall: "zypper install --force" },
};

export const NOTO_FONTS: Packages = {
  apt: "fontconfig fonts-noto-core fonts-noto-mono fonts-noto-cjk fonts-noto-color-emoji",
  dnf: "fontconfig google-noto-sans-fonts google-noto-sans-mono-fonts google-noto-sans-cjk-fonts",
  pacman: "fontconfig noto-fonts noto-fonts-cjk noto-fonts-emoji",
  apk: "fontconfig font-noto font-noto-cjk font-noto-emoji",
  zypper: "fontconfig noto-sans-fonts noto-sans-mono-fonts noto-sans-cjk-fonts noto-coloremoji-fonts",
  onWindows: "start ms-settings:fonts",
};

/** Returns the command that installs `packages` on this system. */
export function getPackageInstallCommand(packages: Packages, { shouldReinstall = false } = {}): string {
  const { brew, winget, onWindows } = packages;
  if (isMac && brew) return `brew ${shouldReinstall ? "reinstall" : "install"} ${brew}`;
  if (isWindows && winget) return `winget install ${shouldReinstall ? "--force " : ""}--exact --id ${winget}`;
  if (isWindows && onWindows) return onWindows;
  return getLinuxInstallCommand(readTextOrEmpty("/etc/os-release"), packages, shouldReinstall);
}

export function getLinuxInstallCommand(osRelease: string, packages: Packages, shouldReinstall: boolean) {
  const { ID = "", ID_LIKE = "" } = parseEnv(osRelease) as Record<string, string>;
  const systemIds = `${ID} ${ID_LIKE}`.split(" ");
  const manager = (Object.keys(managers) as PackageManager[]).find((name) =>
    managers[name].systems.some((system) => systemIds.includes(system)),
  );
  if (!manager) return `this system's package manager (Debian's names: ${packages.apt})`;
  const ubuntuCommand = systemIds.includes("ubuntu") ? packages.onUbuntu : undefined;
  const command =
    ubuntuCommand ??
    `sudo ${managers[manager][shouldReinstall ? "reinstall" : "install"]} ${packages[manager] ?? packages.apt}`;
  // A container that runs as root seldom has sudo.
  return isRunningAsRoot() ? command.replace("sudo ", "") : command;
}
