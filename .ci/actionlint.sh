# Source this from bash. It puts actionlint and shellcheck on PATH for the tests of the workflows.

_actionlint_home=${XDG_CACHE_HOME:-$HOME/.cache}/goldgate/actionlint

_has_actionlint() {
  command -v actionlint >/dev/null && command -v shellcheck >/dev/null
}

_install_actionlint() {
  rm -rf "$_actionlint_home" # an install that was cut short
  micromamba create --quiet --yes --prefix "$_actionlint_home" --override-channels \
    --channel conda-forge actionlint shellcheck >/dev/null
}

if ! _has_actionlint; then
  # Last, so that the libraries' own programs there hide none of the system's.
  export PATH="$PATH:$_actionlint_home/bin"
  if ! _has_actionlint && ! { _install_actionlint && _has_actionlint; }; then
    echo "actionlint and shellcheck are missing: put them, or micromamba, on PATH" >&2
    return 1
  fi
fi
