"""The loop, and the one route that every call takes."""
