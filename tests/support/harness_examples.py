"""The command lines of the example harnesses."""

import shlex
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples" / "harnesses"
PYTHON_LOOP = shlex.join([sys.executable, str(EXAMPLES / "tool_loop.py")])
NODE_LOOP = shlex.join(["node", str(EXAMPLES / "tool_loop.mjs")])
