import re
import sys
from pathlib import Path

book = Path(__file__).with_name("handbook")
links = re.findall(r"\]\(([^)#]*)#?([^)]*)\)", (book / "start.md").read_text())
problems = ["start.md must keep its two links"] if len(links) < 2 else []
for name, anchor in links:
    if not (page := book / name).is_file():
        problems.append(f"there is no page {name}")
    elif anchor and anchor not in re.findall(r"(?m)^#+-(.+)$", page.read_text().lower().replace(" ", "-")):
        problems.append(f"{name} has no heading for #{anchor}")

print("\n".join(problems) or "Every link leads somewhere.")
sys.exit(bool(problems))
