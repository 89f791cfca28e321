"""Scan: answers "how many" and "which" about a file of records. A model judges every record, and code counts.

reading.py and tables.py turn a file into records (record.py), which wait in a temporary database (corpus.py).
run.py has them judged a slice at a time (judge.py), and result.py says what was found and what is missing.
saved.py lets an unfinished scan go on. tool.py is the way in, for the model and the user alike.
"""
