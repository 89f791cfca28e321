import random
import sqlite3
import sys
from collections import Counter
from pathlib import Path

here, problems = Path(__file__).parent, []
for seed in range(3):
    chance, due, database = random.Random(seed), Counter(), sqlite3.connect(":memory:")
    database.executescript((here / "tables.sql").read_text())
    for order in range(40):
        month, cents, parcels = f"2025-0{chance.randint(1, 3)}", chance.choice([500, 1250]), chance.randrange(3)
        database.execute("INSERT INTO orders VALUES (?, ?, ?)", (order, month, cents))
        database.executemany("INSERT INTO parcels VALUES (?)", [(order,)] * parcels)
        due[month] += cents if parcels else 0
    try:
        found = database.execute((here / "revenue.sql").read_text()).fetchall()
    except sqlite3.Error as error:
        found = str(error)
    if found != sorted(due.items()):
        problems.append(f"sample {seed}: got {found}, expected {sorted(due.items())}")

print("\n".join(problems) or "The totals hold on three samples.")
sys.exit(bool(problems))
