import json
import sys
from pathlib import Path

here = Path(__file__).parent
components = json.loads((here / "components.json").read_text())
due = {"- {name} {version}: {licence}".format(**each) for each in components if each["shipped"]}
found = {line.strip() for line in (here / "NOTICES.md").read_text().splitlines() if line.startswith("- ")}
problems = [f"missing: {line}" for line in sorted(due - found)]
problems += [f"not shipped: {line}" for line in sorted(found - due)]

print("\n".join(problems) or "The notices match what is shipped.")
sys.exit(bool(problems))
