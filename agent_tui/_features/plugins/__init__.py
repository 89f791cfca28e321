"""Turning a program's own functions into tools, providers and hooks."""
