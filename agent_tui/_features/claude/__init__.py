"""A set-up that was made for Claude Code: its hooks, its imports from outside the project, and what is not honoured.

Its settings are read in `_config`, its instruction files in `_agent/context`, and its skills and roles by their own
features. Here, calls.py words our calls as its hooks expect, running.py runs those, and the two around_ files say when.
"""
