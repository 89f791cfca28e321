"""The parts that only macOS has."""
