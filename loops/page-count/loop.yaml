name: page-count
description: Stop a list from losing its last, partly filled page.
pattern: evaluator-optimizer
role: [software]
rung: L2
runner:
  default: stub
gate:
  kind: pytest
forbid:
  - seed/test_*.py
