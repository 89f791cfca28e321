"""The real Claude CLI against a scripted server: `.venv/bin/python -m tests.by_hand.claude_cli [PYTEST OPTIONS]`.

It is installed from npm into .tools, unless CLAUDE_CLI names one. It gets a dummy key and a scratch home, and runs in
a network namespace that has only loopback. Needs Linux, npm, unshare and ip.
"""

import os
import subprocess
import sys

from tests.support.needs import TOOLS


def installed():
    pattern, prefix = "node_modules/@anthropic-ai/claude-code-*/claude", TOOLS / "claude"
    if not any(prefix.glob(pattern)):
        install = ["npm", "install", "--ignore-scripts", "--prefix", prefix, "@anthropic-ai/claude-code"]
        subprocess.run(install, check=True)
    return str(min(prefix.glob(pattern), key=lambda path: len(str(path))))


if __name__ == "__main__":
    script = 'ip link set lo up && "$CLAUDE_CLI" --version && exec "$@"'
    tests = [sys.executable, "-m", "pytest", "-q", "tests/providers/test_programs_claude.py", *sys.argv[1:]]
    environment = {**os.environ, "CLAUDE_CLI": os.environ.get("CLAUDE_CLI") or installed()}
    isolated = ["unshare", "--net", "--map-root-user", "sh", "-c", script, "sh", *tests]
    sys.exit(subprocess.run(isolated, env=environment, cwd=TOOLS.parent).returncode)
