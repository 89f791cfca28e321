"""Scan: counts, groups and sums records. A model judges every record, and code does the arithmetic.

sources.py finds the files. reading.py and tables.py turn each into records (record.py), which wait in a temporary
database (corpus.py, fields.py). asking.py finds out what a question wants (query.py). run.py has the records judged
a slice at a time (judge.py), totals.py adds them up (amounts.py), and result.py says what was found and is missing.
saved.py lets an unfinished scan go on. tool.py is the way in, for the model and the user alike.
"""
