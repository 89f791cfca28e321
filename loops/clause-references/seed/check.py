import re
import sys
from pathlib import Path

text, original = (Path(__file__).with_name(name).read_text() for name in ("agreement.md", "signed-off.md"))
numbers = {title: number for number, title in re.findall(r"(?m)^## (\d+)\. (.+)$", text)}
problems = [
    f"clause {number} is not {title}"
    for number, title in re.findall(r"clause (\d+) \((.+?)\)", text)
    if numbers.get(title) != number
]
if re.sub(r"clause \d+", "", text).split() != re.sub(r"clause \d+", "", original).split():
    problems.append("the wording differs from signed-off.md")

print("\n".join(problems) or "Every reference holds, and the wording is unchanged.")
sys.exit(bool(problems))
