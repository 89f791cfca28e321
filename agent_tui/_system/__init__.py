"""The user's files and the processes that run among them."""
