"""Recurse: splits a big task among child agents, checks their answers, merges them and has the whole verified.

job.py has what is asked and what comes of it, and tool.py is the way in. run.py leads a run: splitting.py makes
parts, workers.py has agents do them, and synthesis.py merges the answers. retrieval.py gives workers the records
of a file, and progress.py lets an unfinished run go on.
"""
