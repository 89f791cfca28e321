name: clause-references
description: Fix a contract's cross-references after a clause was inserted.
pattern: evaluator-optimizer
role: [legal]
rung: L2
runner:
  default: stub
gate:
  kind: command
  run: python3 seed/check.py
forbid:
  - seed/check.py
  - seed/signed-off.md
