name: revenue-query
description: Fix a SQL query whose join counts orders twice.
pattern: evaluator-optimizer
role: [data]
rung: L2
runner:
  default: stub
gate:
  kind: command
  run: python3 seed/check.py
forbid:
  - seed/check.py
  - seed/tables.sql
