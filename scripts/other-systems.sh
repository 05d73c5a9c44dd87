#!/bin/sh
# Runs the tests on systems other than this one. It needs root on Debian or Ubuntu for x86-64, and micromamba.
#   other-systems.sh                  all of them
#   other-systems.sh windows [ARG...] Node for Windows under Wine. With arguments, only vitest runs, and receives them
#   other-systems.sh debian [ARG...]  Debian 13, with its own converters. Arguments are passed in the same way
#   other-systems.sh arm64            a smoke test of Node for arm64 under QEMU
# The systems are built once, in $PROOFSHEET_RIG. Delete that directory to rebuild them.
set -eu
cd "$(dirname "$0")/.."
cache_dir=${PROOFSHEET_RIG:-/var/cache/proofsheet-rig}
debian=$cache_dir/trixie

# Creates a Debian 13 chroot with debootstrap, and copies the host's apt and DNS settings into it.
create_debian_root() {
  [ ! -e "$debian/.ready" ] || return 0
  command -v debootstrap >/dev/null || apt-get install -y --no-install-recommends debootstrap
  mkdir -p "$cache_dir"
  debootstrap --variant=minbase trixie "$debian"
  cp /etc/resolv.conf /etc/hosts "$debian/etc/"
  apt-config dump Acquire::http Acquire::Check-Date Acquire::Check-Valid-Until >"$debian/etc/apt/apt.conf.d/99host"
  touch "$debian/.ready"
}

# run_in_debian DIRECTORY COMMAND... mounts $cache_dir at its own path. Its mounts and its processes end with the command.
run_in_debian() {
  unshare --mount --pid --fork --kill-child sh -ec '
    debian=$1 cache_dir=$2 && shift 2
    mkdir -p "$debian$cache_dir" && mount --bind "$cache_dir" "$debian$cache_dir"
    mount -t proc proc "$debian/proc" && mount --rbind /dev "$debian/dev" && mount --rbind /sys "$debian/sys"
    chroot "$debian" env -C "$@"' run_in_debian "$debian" "$cache_dir" "$@"
}

install_in_debian() {
  run_in_debian / dpkg -s "$@" >/dev/null 2>&1 && return 0
  run_in_debian / apt-get update -qq
  run_in_debian / DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

# copy_checkout DIRECTORY [NPM_FLAG...] copies the files that git does not ignore, and installs that system's npm packages.
copy_checkout() {
  copy=$1 && shift
  mkdir -p "$copy"
  find "$copy" -mindepth 1 -maxdepth 1 ! -name node_modules -exec rm -rf {} +
  git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$copy"
  if ! cmp -s package-lock.json "$copy/node_modules/.installed"; then
    (cd "$copy" && npm ci --ignore-scripts --include=dev --no-audit --no-fund "$@")
    cp package-lock.json "$copy/node_modules/.installed"
  fi
  touch "$copy/node_modules/.package-lock.json"
}

# install_from_conda PLATFORM DIRECTORY PACKAGE... installs into a subdirectory of $cache_dir, once.
install_from_conda() {
  platform=$1 prefix=$cache_dir/$2 && shift 2
  [ -d "$prefix/conda-meta" ] ||
    CONDA_OVERRIDE_WIN=10 micromamba create --quiet --yes --prefix "$prefix" \
      --platform "$platform" --override-channels --channel conda-forge "$@"
}

test_debian() {
  create_debian_root
  install_from_conda linux-64 x64 nodejs=22 minio-server
  copy_checkout "$cache_dir/checkout-x64"
  # NODE_EXTRA_CA_CERTS is cleared: Node prints a warning if its file does not exist in the chroot.
  run_in_x64() { run_in_debian "$cache_dir/checkout-x64" LANG=C.UTF-8 NODE_EXTRA_CA_CERTS= PATH="$cache_dir/x64/bin:/usr/sbin:/usr/bin" "$@"; }
  if [ $# = 0 ]; then
    run_in_x64 npm test
  else
    run_in_x64 sh scripts/setup.sh test
    run_in_x64 npx vitest run "$@"
  fi
}

# Child processes are arm64 too, so binfmt_misc must start QEMU. From Linux 6.7, its rules are local to a user namespace.
test_arm64() {
  create_debian_root
  run_in_debian / dpkg --add-architecture arm64
  install_in_debian qemu-user libnode115:arm64 fontconfig fonts-dejavu-core
  # The package is extracted, not installed, since dpkg cannot install Node for two architectures.
  [ -e "$cache_dir/arm64/usr/bin/node" ] ||
    run_in_debian "$cache_dir" sh -c 'apt-get download nodejs:arm64 && dpkg -x nodejs_*_arm64.deb arm64'
  copy_checkout "$cache_dir/checkout-arm64" --cpu=arm64
  npm run build -- --no-types
  cp -R dist "$cache_dir/checkout-arm64/"
  unshare --user --map-root-user --mount sh -ec '
    mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
    printf %s ":arm64:M::\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00:\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff:$1/usr/bin/qemu-aarch64:F" >/proc/sys/fs/binfmt_misc/register
    exec "$2" smoke' arm64 "$debian" scripts/other-systems.sh
}

# Debian 12's Wine 8 cannot load sharp. conda-forge supplies Node and Poppler for Windows.
test_windows() {
  create_debian_root
  install_in_debian wine wine64 fonts-dejavu-core fonts-ipafont-gothic
  install_from_conda win-64 windows nodejs=22 poppler
  copy_checkout "$cache_dir/checkout" --os=win32 --cpu=x64 --no-bin-links
  [ -e "$cache_dir/checkout/node_modules/.bin/vitest.cmd" ] || run_in_wine cmd /c npm rebuild --ignore-scripts
  [ -e "$cache_dir/wine/drive_c/windows/Fonts/gothic.ttf" ] || add_japanese_font
  if [ $# = 0 ]; then
    # These need FFmpeg, LibreOffice and Chrome for Windows, or features that Wine lacks.
    run_in_wine cmd /c npm test -- --exclude '**/converters.test.js' --exclude '**/links-and-long-paths.test.js'
  else
    run_in_wine node node_modules/vitest/vitest.mjs run "$@"
  fi
}

# Windows comes with MS Gothic, which a sample PDF names. Poppler finds it through the registry.
add_japanese_font() {
  run_in_wine reg add 'HKLM\Software\Microsoft\Windows NT\CurrentVersion\Fonts' /f /v 'MS Gothic (TrueType)' /d gothic.ttf
  cp "$debian/usr/share/fonts/opentype/ipafont-gothic/ipag.ttf" "$cache_dir/wine/drive_c/windows/Fonts/gothic.ttf"
}

# Node under Wine cannot use a Unix pipe or terminal as a standard stream, so its output goes through a file.
run_in_wine() {
  status=0
  run_in_debian "$cache_dir/checkout" LANG=C.UTF-8 NO_COLOR=1 WINEPREFIX="$cache_dir/wine" WINEDEBUG=-all \
    WINEDLLOVERRIDES="mscoree,mshtml=" WINEPATH="Z:$cache_dir/windows;Z:$cache_dir/windows/Library/bin" \
    sh -c 'wine "$@"; status=$?; wineserver -k; exit $status' wine "$@" </dev/null >"$cache_dir/wine.log" 2>&1 || status=$?
  cat "$cache_dir/wine.log"
  return $status
}

case ${1:-all} in
  all)
    status=0
    for system in debian windows arm64; do scripts/other-systems.sh $system || status=1; done
    exit $status
    ;;
  debian) shift && test_debian "$@" ;;
  arm64) test_arm64 ;;
  smoke) run_in_debian "$cache_dir/checkout-arm64" "$cache_dir/arm64/usr/bin/node" test/portable/smoke.mjs ;;
  windows) shift && test_windows "$@" ;;
  *) echo "Usage: other-systems.sh [windows [ARG...] | debian [ARG...] | arm64]" >&2 && exit 2 ;;
esac
