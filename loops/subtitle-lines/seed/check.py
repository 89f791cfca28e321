import sys
from pathlib import Path

film, transcript = (Path(__file__).with_name(name).read_text() for name in ("film.srt", "transcript.srt"))
problems = [f"line {n} has {len(line)} characters" for n, line in enumerate(film.splitlines(), 1) if len(line) > 42]
if film.split() != transcript.split():
    problems.append("the words or times differ from transcript.srt")

print("\n".join(problems) or "Every line fits.")
sys.exit(bool(problems))
