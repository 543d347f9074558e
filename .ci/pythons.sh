# Source this from bash. It finds or installs the oldest and the newest Python that pyproject.toml
# names, and exports their paths as GOLDGATE_TEST_PYTHONS.

_pythons_home=${XDG_CACHE_HOME:-$HOME/.cache}/goldgate

_find_python() {
  local python
  for python in "$_pythons_home/python$1/bin/python" "$(command -v "python$1")" \
    "${PYENV_ROOT:-$HOME/.pyenv}/versions/$1".*/bin/python; do
    # A name on PATH may be a shim with nothing behind it, or a Python that cannot make a venv.
    "$python" -c 'import ensurepip, sys; print(sys.executable)' 2>/dev/null && return 0
  done
  return 1
}

_install_python() {
  rm -rf "$_pythons_home/python$1" # what an interrupted attempt left
  micromamba create --yes --quiet --prefix "$_pythons_home/python$1" \
    --override-channels --channel conda-forge "python=$1" >&2
}

find_pythons() {
  local claimed version python found=
  claimed=$(sed -n 's/.*"Programming Language :: Python :: \(3\.[0-9]*\)".*/\1/p' \
    "$(dirname "${BASH_SOURCE[0]}")/../pyproject.toml" | sort -V | sed -n '1p;$p')
  for version in $claimed; do
    if ! python=$(_find_python "$version" || { _install_python "$version" && _find_python "$version"; }); then
      echo "Python $version is missing and could not be installed: put it or micromamba on PATH" >&2
      return 1
    fi
    found+=${found:+:}$python
  done
  export GOLDGATE_TEST_PYTHONS=$found
}

find_pythons
