# Source this from bash. It starts a throwaway PostgreSQL on loopback, exports its URL as
# GOLDGATE_TEST_POSTGRES, and stops it when the shell exits (or on stop_postgres).

source "$(dirname "${BASH_SOURCE[0]}")/debian.sh"

_postgres_bin() {
  local initdb
  initdb=$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)
  [ -x "$initdb" ] || initdb=$(command -v initdb) || return 1
  dirname "$initdb"
}

# PostgreSQL refuses to run as root.
_as_postgres_owner() {
  if [ "$(id -u)" = 0 ]; then
    (cd / && runuser -u nobody -- "$@")
  else
    "$@"
  fi
}

stop_postgres() {
  [ -n "${_postgres_home:-}" ] || return 0
  if [ -f "$_postgres_home/data/postmaster.pid" ]; then
    _as_postgres_owner "$(_postgres_bin)/pg_ctl" -s -D "$_postgres_home/data" -m immediate stop || true
  fi
  rm -rf "$_postgres_home"
  unset _postgres_home GOLDGATE_TEST_POSTGRES
}

start_postgres() {
  local bin port password
  if ! bin=$(_postgres_bin) && ! { install_packages postgresql && bin=$(_postgres_bin); }; then
    echo "PostgreSQL is missing and could not be installed: apt-get install postgresql" >&2
    return 1
  fi
  # Not under TMPDIR, which the server's user may have no right to enter.
  _postgres_home=$(mktemp -d /tmp/goldgate-postgres.XXXXXX) || return 1
  trap stop_postgres EXIT
  password=$(python3 -c 'import secrets; print(secrets.token_hex(16))')
  echo "$password" >"$_postgres_home/password"
  [ "$(id -u)" != 0 ] || chown -R nobody "$_postgres_home"
  _as_postgres_owner "$bin/initdb" -D "$_postgres_home/data" -U goldgate -A scram-sha-256 \
    --pwfile "$_postgres_home/password" -E UTF8 --no-locale --no-sync >/dev/null || return 1
  # Another process may take the port between our look and the server's start.
  for _ in 1 2 3; do
    port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
    if _as_postgres_owner "$bin/pg_ctl" -s -w -D "$_postgres_home/data" -l "$_postgres_home/log" \
      -o "-h 127.0.0.1 -p $port -k '' -c fsync=off -c max_connections=200" start; then
      export GOLDGATE_TEST_POSTGRES="postgresql://goldgate:$password@127.0.0.1:$port/postgres"
      return 0
    fi
  done
  cat "$_postgres_home/log" >&2
  return 1
}

start_postgres
