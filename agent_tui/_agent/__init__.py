"""The agent: its loop, its context, and the tool runner that every call goes through."""
