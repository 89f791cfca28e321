"""Skills: instructions in Markdown files, which the model opens with a tool and the user with a slash command.

A user's own command is a skill that the model is not told of. catalog.py finds the files, registry.py holds one
session's skills, and arguments.py puts what follows a command into its text.
"""
