"""Prints the keys that differ between two JSON files of records."""

import json
import sys
from pathlib import Path

from deepdiff import DeepDiff

before, after = (json.loads(Path(name).read_text()) for name in sys.argv[1:])
print(*sorted(DeepDiff(before, after).affected_root_keys), sep="\n")
