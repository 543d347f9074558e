# Source this from bash, after debian.sh. It installs bubblewrap, and mini-swe-agent in a virtual
# environment of its own, whose program it exports as GOLDGATE_TEST_MINI.

type bwrap >/dev/null 2>&1 || install_packages bubblewrap
if ! bwrap --unshare-all --ro-bind / / --proc /proc true; then
  echo "bubblewrap cannot make namespaces here: see docs/workspaces.md" >&2
  return 1
fi

_mini=mini-swe-agent==2.4.6
_mini_home=${XDG_CACHE_HOME:-$HOME/.cache}/goldgate/${_mini/==/-}
if [ ! -e "$_mini_home/installed" ]; then
  python3 -m venv --clear "$_mini_home" && "$_mini_home/bin/pip" install --quiet "$_mini" &&
    touch "$_mini_home/installed" || return 1
fi
export GOLDGATE_TEST_MINI=$_mini_home/bin/mini
