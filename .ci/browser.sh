# Source this from bash. It makes sure that Debian's chromium is there for the browser tests.

_install_chromium() {
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" = 0 ] || as_root=(sudo -n "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
}

if ! command -v chromium >/dev/null && ! _install_chromium; then
  echo "Chromium is missing and could not be installed: apt-get install chromium" >&2
  return 1
fi
