import csv
import sys
from pathlib import Path


def rows(name):
    path = Path(__file__).with_name(name)
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


due = {}
for row in rows("export.csv"):
    address, day = row["email"].strip().lower(), "-".join(reversed(row["joined"].split(".")))
    due[address] = min(day, due.get(address, day))
found = [(row.get("email"), row.get("joined")) for row in rows("clean.csv")]
problems = [f"{pair[0]} is missing, repeated or misdated" for pair in due.items() if found.count(pair) != 1]
problems += [f"{address!r} is not a clean address of the export" for address, _ in found if address not in due]

print("\n".join(problems) or "Every contact is there once.")
sys.exit(bool(problems))
