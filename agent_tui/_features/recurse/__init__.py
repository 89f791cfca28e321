"""Decompose, fan out, verify and synthesise, in one call."""
