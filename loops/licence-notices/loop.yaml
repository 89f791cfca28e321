name: licence-notices
description: Bring third-party notices into line with what is shipped.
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
  - seed/components.json
