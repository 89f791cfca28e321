"""The main screen, area by area."""
