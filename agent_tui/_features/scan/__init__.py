"""Honest counts: a model judges every slice of a file, and code does the counting."""
