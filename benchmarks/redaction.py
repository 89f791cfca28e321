"""What redaction catches, what it costs, and what it alters in the folders that are given as arguments.

With `--hits`, it also prints each altered line, for judging.
"""

import base64
import json
import random
import string
import sys
import time
from pathlib import Path, PurePath

from agent_tui._store.redact import Redactor
from tests.support.secret_forms import SECRET_FORMS

BLOCK = 65536
TRIES = 100
LETTERS_AND_DIGITS = string.ascii_letters + string.digits
WORDS = "river table orange window garden silver monkey pencil".split()


def made_up(chance):
    """Passwords of each kind, and a key."""
    passwords = {
        "letters and digits": "".join(chance.choices(LETTERS_AND_DIGITS, k=14)),
        "with symbols": "".join(chance.choices(LETTERS_AND_DIGITS + "!#%*+-_", k=14)),
        "a word and a number": f"{chance.choice(WORDS).title()}{chance.randint(10, 9999)}!",
        "words alone": "".join(chance.sample(WORDS, 2)),
    }
    return passwords, base64.b64encode(chance.randbytes(30), b"Aa").decode()


def caught():
    chance = random.Random(1)
    counts = {}
    for name, template in SECRET_FORMS * TRIES:
        passwords, key = made_up(chance)
        for kind, password in passwords.items():
            text = template.replace("{long}", key).replace("{}", password)
            shown = Redactor().file(text, PurePath(name))
            counts.setdefault(kind, []).append(password not in shown and key not in shown)
    for kind, results in counts.items():
        print(f"caught, {kind}: {sum(results) / len(results):.1%} of {len(results):,}")


def floods(megabytes):
    chance = random.Random(1)
    record = {"level": "info", "key": "cart:17", "tokens": 512, "url": "https://shop.example/cart", "author": "river"}
    blocks = {
        "plain text": "".join(" ".join(chance.choices(WORDS, k=10)) + "\n" for _ in range(1100)),
        "base64": base64.encodebytes(chance.randbytes(BLOCK)).decode(),
        "JSON log": "".join(json.dumps({**record, "id": chance.getrandbits(64)}) + "\n" for _ in range(500)),
    }
    return {name: [block[:BLOCK]] * (megabytes * 1_000_000 // BLOCK) for name, block in blocks.items()}


def cost():
    for megabytes in (2, 20):
        for name, blocks in floods(megabytes).items():
            redactor = Redactor(["a-key-of-the-agent"])
            began = time.process_time()
            for block in blocks:
                redactor.output(block)
            print(f"{megabytes} MB of {name}: {time.process_time() - began:.2f} CPU-s")


def altered(folder, show):
    lines = hits = 0
    for path in sorted(folder.rglob("*")):
        data = path.read_bytes() if path.is_file() and ".git" not in path.parts else b"\0"
        if b"\0" in data:
            continue
        text = data.decode(errors="replace").replace("\r\n", "\n")
        for before, after in zip(text.split("\n"), Redactor().file(text, path).split("\n"), strict=True):
            lines += 1
            if before != after:
                hits += 1
                if show:
                    print(f"  {path.name}: {before.strip()[:110]}")
    print(f"{folder.name}: {hits:,} of {lines:,} lines altered")


if __name__ == "__main__":
    folders = [Path(name) for name in sys.argv[1:] if name != "--hits"]
    for folder in folders:
        altered(folder, "--hits" in sys.argv)
    if not folders:
        caught()
        cost()
