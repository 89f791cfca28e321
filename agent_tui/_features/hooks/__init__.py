"""Hooks: shell commands from the user's settings that run around a call, after a turn, or to check a written file.

One that runs before a call can refuse it. What one prints or changes after a call is added to the result.
"""
