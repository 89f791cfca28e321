"""Shell commands that the user has set to run around calls and turns."""
