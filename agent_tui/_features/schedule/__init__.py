"""Scheduling: prompts and tool calls that run later, and the inbox of calls that wait for an approval.

The user adds a job with /schedule or `agent-tui schedule` (adding.py), and the model with its tool (defer.py).
A job (jobs.py) has a time (when.py) and is stored in one file for all folders (queue.py). An open app
(polling.py) or `agent-tui schedule tick` has runner.py claim what is due, and each job then runs in a session of
its own (job_session.py). One that a model queued has no more rights than that model had (rights.py), and can be
undone (undo.py). A call that needs approval while nobody is there waits for /inbox (inbox.py).
"""
