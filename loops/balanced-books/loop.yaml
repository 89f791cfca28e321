name: balanced-books
description: Find the slip that keeps a journal from balancing.
pattern: evaluator-optimizer
role: [finance]
rung: L2
runner:
  default: stub
gate:
  kind: command
  run: python3 seed/check.py
forbid:
  - seed/check.py
  - seed/statement.csv
