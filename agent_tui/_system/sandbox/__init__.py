"""Confining commands, and trying them out where they can touch nothing."""
