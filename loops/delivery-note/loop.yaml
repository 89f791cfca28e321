name: delivery-note
description: Turn a delivery note into a JSON record.
pattern: evaluator-optimizer
role: [data]
rung: L2
runner:
  default: stub
gate:
  kind: jsonschema
forbid:
  - seed/note.txt
