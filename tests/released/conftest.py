import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent))  # for `from public_surface import ...`

collect_ignore_glob = ["v[0-9]*"]  # suites in there are data
