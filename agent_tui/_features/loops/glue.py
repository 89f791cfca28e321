"""Calls a loop's Python function for one lap. Run as a script, on the standard library alone.

Arguments: the module, the function, the file for its result, then the folders to import from. The prompt is the input.
"""

import importlib
import json
import os
import sys


def main() -> None:
    module, function, file, *folders = sys.argv[1:]
    sys.path[:1] = folders  # in place of this script's folder, where our modules could shadow the loop's
    prompt = sys.stdin.buffer.read().decode()
    result = getattr(importlib.import_module(module), function)(prompt, os.getcwd())
    if not isinstance(result, dict):
        sys.exit(f"{module}.{function} returned {type(result).__name__}, not a dict")
    claim = bool(result.get("agent_claimed_done"))
    tokens = int(result.get("tokens") or 0)
    with open(file, "w") as out:
        json.dump([str(result.get("log", "")), claim, max(0, tokens)], out)


if __name__ == "__main__":
    main()
