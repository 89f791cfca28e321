"""Skills, and the slash commands that users write."""
