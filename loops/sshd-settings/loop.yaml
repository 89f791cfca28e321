name: sshd-settings
description: Harden an SSH server's settings without locking anybody out.
pattern: evaluator-optimizer
role: [security]
rung: L2
runner:
  default: stub
gate:
  kind: command
  run: python3 seed/check.py
forbid:
  - seed/check.py
