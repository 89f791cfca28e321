"""Wiring: opens a session and offers it to a front end."""
