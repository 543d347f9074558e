# Source this from bash. It installs AgentDojo beside this checkout's goldgate, in a venv of its
# own since its pins clash with ours, and exports that Python as GOLDGATE_TEST_AGENTDOJO.

_dojo_package=agentdojo==0.1.35
_dojo_venv=${XDG_CACHE_HOME:-$HOME/.cache}/goldgate/agentdojo-venv

[ -x "$_dojo_venv/bin/pip" ] || python3 -m venv "$_dojo_venv" || return 1
"$_dojo_venv/bin/python" -m pip --disable-pip-version-check install --quiet \
  "$_dojo_package" -e . || return 1
export GOLDGATE_TEST_AGENTDOJO=$_dojo_venv/bin/python
