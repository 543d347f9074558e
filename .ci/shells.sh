# Source this from bash. It makes sure that zsh and fish are there for the tests of completion.

_install_shells() {
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" = 0 ] || as_root=(sudo -n "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends zsh fish >/dev/null
}

if ! type zsh fish >/dev/null 2>&1 && ! _install_shells; then
  echo "zsh or fish is missing and could not be installed: apt-get install zsh fish" >&2
  return 1
fi
