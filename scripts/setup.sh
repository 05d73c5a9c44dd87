#!/bin/sh
# Sets up a checkout: installs npm packages, system converters and fonts, and builds dist/. Idempotent.
#   setup.sh system  installs only the converters and fonts
#   setup.sh start   continues without the converters that it has no permission to install
#   setup.sh test    requires all converters, Redis and nginx; without MinIO it warns, and test/s3 fails
#   setup.sh bench   also requires the baselines' tools
set -eu
cd "$(dirname "$0")/.."
purpose=${1:-start}

missing=""
has_program() { for program in "$@"; do command -v "$program" >/dev/null 2>&1 && return 0; done; return 1; }
add_missing() { missing="$missing $*"; }

find_missing_apt() {
  require_packages() {
    for package in "$@"; do
      [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || add_missing "$package"
    done
  }
  has_program ffmpeg || add_missing ffmpeg
  has_program pdftoppm || add_missing poppler-utils
  has_program dcraw_emu || add_missing libraw-bin
  has_program bsdtar || add_missing libarchive-tools
  has_program bwrap || add_missing bubblewrap
  for component in writer calc impress draw; do
    soffice=$(command -v soffice) && [ -e "$(dirname "$(readlink -f "$soffice")")/../share/registry/$component.xcd" ] ||
      add_missing "libreoffice-$component@nogui"
  done
  has_program chromium-headless-shell chromium chromium-browser google-chrome || add_missing "chromium@headless"
  require_packages poppler-data fontconfig fonts-dejavu-core fonts-liberation2 fonts-crosextra-carlito \
    fonts-crosextra-caladea fonts-urw-base35 fonts-noto-core fonts-noto-mono fonts-noto-cjk fonts-noto-color-emoji
  case $purpose in system | start) return ;; esac
  has_program redis-server || add_missing redis-server
  has_program exiftool || add_missing libimage-exiftool-perl
  # The browse page's tests play H.264, and the Chromium engine's tests cover the full browser too.
  has_program chromium google-chrome || add_missing chromium
  has_program firefox-esr firefox || add_missing firefox-esr
  has_program WebKitWebDriver || add_missing webkit2gtk-driver gstreamer1.0-libav gstreamer1.0-plugins-good
  has_program xvfb-run || add_missing xvfb
  has_program xauth || add_missing xauth
  has_program ps || add_missing procps
  has_program curl || add_missing curl
  [ -x /usr/bin/python3 ] || add_missing python3
  has_program nginx /usr/sbin/nginx || add_missing nginx-light
  [ "$purpose" = test ] && return
  require_packages imagemagick wrk
}

# Debian has headless builds that Ubuntu lacks; an installed desktop LibreOffice must not be replaced by one.
choose_apt_names() {
  office_suffix="" browser_suffix=""
  if apt-cache show libreoffice-core-nogui >/dev/null 2>&1 && ! dpkg -s libreoffice-core >/dev/null 2>&1; then
    office_suffix=-nogui
  fi
  if apt-cache show chromium-headless-shell >/dev/null 2>&1; then browser_suffix=-headless-shell; fi
  missing=$(echo "$missing" | sed "s/@nogui/$office_suffix/g; s/@headless/$browser_suffix/")
}

find_missing_brew() {
  has_program ffmpeg || add_missing ffmpeg
  has_program pdftoppm || add_missing poppler
  has_program dcraw_emu || add_missing libraw
  has_program soffice || [ -d /Applications/LibreOffice.app ] || add_missing libreoffice
  has_program chromium || [ -d "/Applications/Google Chrome.app" ] || [ -d /Applications/Chromium.app ] || add_missing google-chrome
  case $purpose in system | start) return ;; esac
  has_program redis-server || add_missing redis
  has_program exiftool || add_missing exiftool
  has_program minio || add_missing minio
  [ "$purpose" = test ] && return
  has_program magick || add_missing imagemagick
  has_program wrk || add_missing wrk
}

confirm_install() {
  [ "$(id -u)" = 0 ] && return 0
  [ -t 0 ] && [ -t 1 ] || return 1
  printf 'proofsheet needs to run: %s\nContinue? [y/N] ' "$1"
  read -r reply
  case $reply in [yY]*) return 0 ;; *) return 1 ;; esac
}

# Debian starts nginx on installation and at boot. The tests start their own. An existing nginx is not touched.
disable_installed_nginx() {
  case $missing in *nginx-light*) ;; *) return 0 ;; esac
  ${sudo}invoke-rc.d nginx stop || true
  ${sudo}update-rc.d nginx disable
}

install_system_packages() {
  if has_program apt-get; then
    find_missing_apt
    [ -n "$missing" ] || return 0
    if [ "$(id -u)" = 0 ]; then sudo="" && { apt-get update -qq || true; }; else sudo="sudo "; fi
    choose_apt_names
    command="${sudo:+sudo apt-get update && }${sudo}apt-get install -y --no-install-recommends$missing"
  else
    find_missing_brew
    [ -n "$missing" ] || return 0
    command="brew install$missing"
    has_program brew || { echo "Install these missing packages with your package manager:$missing" >&2 && return 1; }
  fi
  confirm_install "$command" && DEBIAN_FRONTEND=noninteractive sh -c "$command" && disable_installed_nginx && return 0
  printf 'Some converters or fonts are missing. Install them with:\n\n  %s\n\n' "$command" >&2
  return 1
}

# Debian 12 has no S3 server but Ceph's, which needs a cluster. test/support/s3.js searches the same paths.
install_s3_server() {
  system_prefix=/opt/proofsheet-minio local_prefix=$PWD/node_modules/.cache/minio
  has_program minio "$system_prefix/bin/minio" "$local_prefix/bin/minio" && return 0
  has_program micromamba || {
    echo "MinIO is missing, so the tests in test/s3 will fail. All other tests run without it." >&2
    echo "Put minio on the PATH, or micromamba, which installs it from conda-forge." >&2
    [ "$purpose" = test ]
    return
  }
  if [ "$(id -u)" = 0 ]; then prefix=$system_prefix; else prefix=$local_prefix; fi
  micromamba create --quiet --yes --always-copy --prefix "$prefix" --override-channels --channel conda-forge minio-server
  chmod -R a+rX "$prefix"
}

install_npm_packages() {
  [ "$1/node_modules/.package-lock.json" -nt "$1/package-lock.json" ] || (cd "$1" && npm ci --ignore-scripts --include=dev)
}

if ! install_system_packages; then
  [ "$purpose" = start ] || exit 1
  echo "Continuing with the embedded engines: photos, HEIC, SVG, text and tables." >&2
fi
[ "$purpose" != system ] || exit 0
install_npm_packages .
[ "$purpose" != bench ] || install_npm_packages bench
node scripts/build.mjs
[ "$purpose" = start ] || install_s3_server
