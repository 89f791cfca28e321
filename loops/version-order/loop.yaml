name: version-order
description: Sort version numbers in the order of their release.
pattern: evaluator-optimizer
role: [software]
rung: L2
runner:
  default: stub
gate:
  kind: pytest
forbid:
  - seed/test_*.py
