"""The steps of action.yml.

They use the standard library alone, since a failed install of goldgate must be reported too.
"""

import sys

from gate import run
from install import install
from publish import publish

sys.exit({"install": install, "run": run, "publish": publish}[sys.argv[1]]())
