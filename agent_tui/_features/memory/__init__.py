"""Memory: facts that are kept from one session to the next, for one folder or for all.

The model has the tools remember, recall and forget (tools.py), and the user has /memory (slash.py). Both go through
scoped.py to a store, by default SQLite (store.py). Every write can be undone (undo.py).
"""
