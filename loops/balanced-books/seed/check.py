import csv
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path


def rows(name):
    return csv.DictReader(Path(__file__).with_name(name).read_text().splitlines())


balance, bank = Counter(), Counter()
for row in rows("journal.csv"):
    amount = Decimal(row["debit"] or 0) - Decimal(row["credit"] or 0)
    balance[row["entry"]] += amount
    bank[row["entry"]] += amount if row["account"] == "Bank" else 0
stated = Counter({row["entry"]: Decimal(row["amount"]) for row in rows("statement.csv")})
problems = [f"entry {entry} is out by {amount}" for entry, amount in balance.items() if amount]
problems += [
    f"entry {entry} books {bank[entry]} to Bank, and the statement has {stated[entry]}"
    for entry in sorted({*bank, *stated})
    if bank[entry] != stated[entry]
]

print("\n".join(problems) or "The books balance and agree with the bank.")
sys.exit(bool(problems))
