"""Reads the children's rows, one JSON object a line, and prints the parent's result."""

import json
import sys

rows = [json.loads(line) for line in sys.stdin]
sizes = {int(row["params"]["level"]): row["metrics"]["bytes"] for row in rows}
level = min(level for level, size in sizes.items() if size <= 1.01 * min(sizes.values()))
print(json.dumps({"chosen_level": level, "bytes": sizes[level]}))
