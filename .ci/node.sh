# Source this from bash. It puts Node.js on PATH, and installs the Vercel AI SDK for the tests.

_node_home=${XDG_CACHE_HOME:-$HOME/.cache}/goldgate/node

_has_node() {
  node -e 'process.exit(process.features.typescript ? 0 : 1)' 2>/dev/null
}

_install_node() {
  rm -rf "$_node_home" # an install that was cut short
  micromamba create --quiet --yes --prefix "$_node_home" --override-channels \
    --channel conda-forge 'nodejs>=22.18' >/dev/null &&
    # A folder of its own, so that the libraries' own programs hide none of the system's.
    mkdir "$_node_home/only" && ln -s ../bin/node ../bin/npm "$_node_home/only/"
}

if ! _has_node; then
  export PATH="$_node_home/only:$PATH"
  if ! _has_node && ! { _install_node && hash -r && _has_node; }; then
    echo "Node.js 22.18 or later is missing: put it, or micromamba, on PATH" >&2
    return 1
  fi
fi
npm ci --prefix tests/frameworks/routes --ignore-scripts --no-audit --no-fund --loglevel=error
