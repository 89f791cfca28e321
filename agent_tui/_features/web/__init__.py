"""The web: fetching, searching, and a browser."""
