"""A terminal AI agent that shows what it will do, takes back what it did and keeps what it saw.

The command line and `agent_tui.testing` are public. Every package whose name starts with `_` is private.
"""

__all__ = ["__version__"]
__version__ = "0.1.0"
