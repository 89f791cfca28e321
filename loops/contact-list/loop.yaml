name: contact-list
description: Clean a contact list without losing anybody.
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
  - seed/export.csv
