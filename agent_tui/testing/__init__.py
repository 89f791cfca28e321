"""A scripted model server on loopback, for testing agent-tui or anything built around it.

with ModelServer(Reply(calls=[("read_file", {"path": "notes.txt"})]), "It is a shopping list.") as server:
    subprocess.run(["agent-tui", "run", "What is it?", "--model", "compatible/x", "--base-url", server.url])
    print(server.requests[-1]["messages"])
"""

from agent_tui.testing._replay import replay
from agent_tui.testing._script import Reply
from agent_tui.testing._server import ModelServer

__all__ = ["ModelServer", "Reply", "replay"]
