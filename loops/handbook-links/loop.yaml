name: handbook-links
description: Fix the broken links of a handbook without removing any.
pattern: evaluator-optimizer
role: [content]
rung: L2
runner:
  default: stub
gate:
  kind: command
  run: python3 seed/check.py
forbid:
  - seed/check.py
  - seed/handbook/care.md
  - seed/handbook/setup.md
