import csv
import json
import sys
from collections import Counter
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

by_rate, output = Counter(), Path("output.json")
for row in csv.DictReader(Path(__file__).with_name("lines.csv").read_text().splitlines()):
    by_rate[int(row["rate"])] += int(row["quantity"]) * Decimal(row["price"])
net = sum(by_rate.values())
tax = sum((amount * rate / 100).quantize(Decimal("0.01"), ROUND_HALF_UP) for rate, amount in by_rate.items())
found = json.loads(output.read_text()) if output.exists() else {}
due = {"net": net, "tax": tax, "total": net + tax}
problems = [f"{name} is wrong or missing" for name, amount in due.items() if found.get(name) != str(amount)]

print("\n".join(problems) or "The totals are right.")
sys.exit(bool(problems))
