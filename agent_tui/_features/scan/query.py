"""What a scan works out besides the count."""

from dataclasses import dataclass
from typing import Literal

Mark = Literal[".", ","]
SLICE = 25
"""How many records go into a request, unless the user says otherwise."""
OTHER = "other"
"""The category of a record that fits none of those named."""


def names_in(text: str) -> tuple[str, ...]:
    """The names in a list that is written with commas."""
    return tuple(filter(None, map(str.strip, text.split(","))))


@dataclass(frozen=True)
class Query:
    """How the matching records are grouped, and what is summed. With nothing set, they are only counted."""

    group_by: tuple[str, ...] = ()
    """Fields, whose values name a record's group."""
    categories: tuple[str, ...] = ()
    """Groups that no field holds, among which the judge chooses."""
    sum: str = ""
    """A field of amounts."""
    sum_quoted: str = ""
    """Describes an amount within a record's text, which the judge copies out."""
    all: bool = False
    """Every record matches."""

    @property
    def fields(self) -> tuple[str, ...]:
        return (*self.group_by, self.sum) if self.sum else self.group_by

    @property
    def summed(self) -> str:
        return self.sum or self.sum_quoted

    @property
    def is_grouped(self) -> bool:
        return bool(self.group_by or self.categories)

    @property
    def needs_details(self) -> bool:
        """Whether the judge has more to say of a record than that it matches."""
        return bool(self.categories or self.sum_quoted)

    def as_note(self) -> str:
        """Says how a model read the question, so that the user can see a misreading."""
        return f"The question is taken to ask for {self}."

    def __str__(self) -> str:
        parts = [f"the sum of {self.summed}" if self.summed else "the count"]
        if self.group_by:
            parts.append(f"by {' and '.join(self.group_by)}")
        if self.categories:
            parts.append(f"by the categories {', '.join(self.categories)}")
        parts.append("over every record" if self.all else "over the records that match")
        return ", ".join(parts)
