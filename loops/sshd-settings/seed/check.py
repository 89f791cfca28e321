import sys
from pathlib import Path

DUE = {
    "Port": "2222",
    "PermitRootLogin": "no",
    "PasswordAuthentication": "no",
    "PubkeyAuthentication": "yes",
    "X11Forwarding": "no",
}
found = {}
for line in Path(__file__).with_name("sshd_config").read_text().lower().splitlines():
    if words := line.partition("#")[0].replace("=", " ").split():
        found.setdefault(words[0], " ".join(words[1:]))  # sshd takes the first value, not the last
problems = [
    f"{name} is {found.get(name.lower(), 'not set')}, and must be {value}"
    for name, value in DUE.items()
    if found.get(name.lower()) != value
]
problems += [f"{name} could override these settings" for name in ("match", "include") if name in found]

print("\n".join(problems) or "All five settings hold.")
sys.exit(bool(problems))
