name: invoice-totals
description: Work out an invoice's tax and total, to the cent.
pattern: evaluator-optimizer
role: [finance]
rung: L2
runner:
  default: stub
gate:
  kind: composite
  mode: all
  gates:
    - kind: jsonschema
    - kind: command
      run: python3 seed/check.py
forbid:
  - seed/check.py
  - seed/lines.csv
