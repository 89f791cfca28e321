"""Plain mode: the conversation as append-only text."""
