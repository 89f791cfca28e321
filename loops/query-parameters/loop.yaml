name: query-parameters
description: Close a SQL injection and keep the search working.
pattern: evaluator-optimizer
role: [security]
rung: L2
runner:
  default: stub
gate:
  kind: pytest
forbid:
  - seed/test_*.py
