# Source this from bash. It serves a small real model on loopback by OpenAI's protocol, exports
# its URL as GOLDGATE_TEST_MODEL_URL, and stops it when the shell exits (or on stop_model).

_model_name=HuggingFaceTB/SmolLM2-135M-Instruct
_model_torch=torch==2.13.0
_model_server='transformers[serving]==5.27.1'
_model_venv=${XDG_CACHE_HOME:-$HOME/.cache}/goldgate/model-venv

# A venv of its own, so that goldgate's tests never lean on what PyTorch brings.
_install_model_server() {
  local wanted="$_model_torch $_model_server" stamp=$_model_venv/.installed
  [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || return 0
  local install=("$_model_venv/bin/python" -m pip --disable-pip-version-check install --quiet)
  # PyTorch goes first and alone, or the server's requirements would choose its version.
  python3 -m venv "$_model_venv" && "${install[@]}" "$_model_torch" &&
    "${install[@]}" "$_model_torch" "$_model_server" && echo "$wanted" >"$stamp"
}

_model_is_up() {
  python3 - "$1" 2>/dev/null <<'PYTHON'
import sys, urllib.request
urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sys.argv[1], timeout=5)
PYTHON
}

stop_model() {
  if [ -n "${_model_pid:-}" ]; then
    # It holds nothing worth saving, and a polite stop would wait for replies in progress.
    kill -KILL "$_model_pid" 2>/dev/null || true
    wait "$_model_pid" 2>/dev/null || true
  fi
  [ -z "${_model_log:-}" ] || rm -f "$_model_log"
  unset _model_pid _model_log GOLDGATE_TEST_MODEL_URL
}

# A shell has one EXIT trap, so whatever it already runs (stop_postgres) is kept.
_stop_model_on_exit() {
  eval "set -- $(trap -p EXIT)"
  trap "stop_model; ${3:-}" EXIT
}

start_model() {
  local port deadline=$((SECONDS + 1200))
  if ! _install_model_server; then
    echo "The model server could not be installed in $_model_venv" >&2
    return 1
  fi
  _stop_model_on_exit
  _model_log=$(mktemp) || return 1
  port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
  # One thread leaves the other cores to the tests.
  OMP_NUM_THREADS=1 HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_UPDATE_CHECK=1 \
    "$_model_venv/bin/transformers" serve "$_model_name" --host 127.0.0.1 --port "$port" \
    --device cpu --dtype float32 --default-seed 0 </dev/null >"$_model_log" 2>&1 &
  _model_pid=$!
  while kill -0 "$_model_pid" 2>/dev/null && ((SECONDS < deadline)); do
    if _model_is_up "http://127.0.0.1:$port/health"; then
      export GOLDGATE_TEST_MODEL_URL="http://127.0.0.1:$port/v1"
      return 0
    fi
    sleep 1
  done
  echo "The model server did not start:" >&2
  cat "$_model_log" >&2
  stop_model
  return 1
}

start_model
