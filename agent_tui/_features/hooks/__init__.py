"""Hooks: shell commands from the user's settings that run before a call, after a call, or after a turn.

One that runs before a call can refuse it. What one prints after a call is added to the result.
"""
