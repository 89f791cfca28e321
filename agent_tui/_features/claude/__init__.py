"""A set-up that was made for Claude Code: its hooks, its imports from outside the project, and what is not honoured.

Its settings are read in `_config`, its instruction files in `_agent/context`, and its skills and roles by their own
features. Here, calls.py translates our calls for its hooks, running.py runs a hook, and around_calls.py and
around_turns.py decide when.
"""
