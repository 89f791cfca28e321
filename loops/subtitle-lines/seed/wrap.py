import textwrap
from pathlib import Path

film = Path(__file__).with_name("film.srt")
film.write_text("".join(textwrap.fill(line, 42) + "\n" for line in film.read_text().splitlines()))
print("Wrapped the long lines.")
