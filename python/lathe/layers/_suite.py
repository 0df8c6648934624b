"""A suite file in the making."""

import re
from collections import Counter
from dataclasses import dataclass, field

RESERVED_NAMES = ("total", "verdict")


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


@dataclass
class Suite:
    title: str
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # by name and problem
    left_out: dict[str, list[str]] = field(default_factory=dict)  # names, by reason

    def add(self, name: str, problem: str, count: int = 1) -> None:
        self.counts[name, problem] += count

    def leave_out(self, name: str, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(name)

    def warnings(self) -> list[str]:
        return [
            _one_line(f"left out {names[0]}{f' and {len(names) - 1} more' if names[1:] else ''}: {reason}")
            for reason, names in self.left_out.items()
        ]

    def text(self) -> str:
        cases: dict[str, str] = {}
        for (name, problem), count in self.counts.items():
            unique = word = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).strip("_") or "layer"
            number = 1
            while unique in cases or unique.lower() in RESERVED_NAMES:
                number += 1
                unique = f"{word}_{number}"
            cases[unique] = f"{problem} count={count}"
        width = max(map(len, cases), default=0)
        comments = [f"# {line}\n" for line in (_one_line(self.title), *self.warnings())]
        return "".join(comments + [f"{name:{width}}  {case}\n" for name, case in cases.items()])
