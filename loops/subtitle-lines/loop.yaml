name: subtitle-lines
description: Wrap subtitles to 42 characters a line, keeping every word and time.
pattern: evaluator-optimizer
role: [content]
rung: L2
runner:
  default: shell
  agent_cmd: python3 seed/wrap.py
gate:
  kind: command
  run: python3 seed/check.py
forbid:
  - seed/check.py
  - seed/transcript.srt
