"""Change a part of a JSON text and keep every other character."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

_BLANK = re.compile(r"[ \t\r\n]*")
_COLON = re.compile(r"[ \t\r\n]*:[ \t\r\n]*")
# Only where a value ends matters, so objects are let go as soon as they are parsed.
_scan = json.JSONDecoder(object_hook=len).raw_decode


class Style(NamedTuple):
    """How a file is laid out, for values that have no neighbour to copy."""

    indent: str
    colon: str
    escaped: bool  # non-ASCII as \u

    @classmethod
    def of(cls, text: str) -> "Style":
        first = re.match(r'\s*\{\s*?([ \t]*)"[^"]*"(\s*:[ \t]*)', text)
        indent, colon = first.groups() if first else ("  ", ": ")
        return cls(indent, colon, text.isascii() and "\\u" in text)

    @property
    def comma(self) -> str:
        return "," + self.colon.partition(":")[2]


@dataclass(slots=True)
class _Member:
    gap: str  # the blanks before it
    key: str | None
    head: str  # the key and the colon, as written
    value: str
    after: str = ""  # the blanks before its comma


class Container:
    """An object or array, parsed one level deep. `str()` gives the text back.

    `margin` is the line break and indent before the member whose value it is, or empty inside a line.
    """

    def __init__(self, text: str, style: Style | None = None, margin: str = "") -> None:
        self.style, self.margin = style or Style.of(text), margin
        self.members: list[_Member] = []
        at = _skip(text, 0) + 1
        self.opening = text[:at]
        while text[start := _skip(text, at)] not in "]}":
            key, value_at = None, start
            if self.opening.endswith("{"):
                key, end = _scan(text, start)
                value_at = _COLON.match(text, end).end()  # type: ignore[union-attr]
            end = _scan(text, value_at)[1]
            self.members.append(_Member(text[at:start], key, text[start:value_at], text[value_at:end]))
            at = end
            if text[comma := _skip(text, end)] == ",":
                self.members[-1].after, at = text[end:comma], comma + 1
        self.closing = text[at:]

    def __str__(self) -> str:
        if not self.members:
            return self.opening + self.closing.lstrip()
        return self.opening + ",".join(m.gap + m.head + m.value + m.after for m in self.members) + self.closing

    def __len__(self) -> int:
        return len(self.members)

    def __contains__(self, key: str) -> bool:
        return any(member.key == key for member in self.members)

    def __getitem__(self, key: int | str) -> Any:
        return json.loads(self._member(key).value)

    def __setitem__(self, key: int | str, value: Any) -> None:
        """Whatever the old and the new value share stays as it is written."""
        if isinstance(key, str) and key not in self:
            self._add(key, value, "null")
        else:
            member = self._member(key)
            member.value = str(value) if isinstance(value, Container) else self._like(member.value, value, member.gap)

    def get(self, key: str) -> Any:
        return self[key] if key in self else None  # noqa: SIM401

    def open(self, key: int | str) -> "Container":
        """A member to edit. Assign it back afterwards."""
        member = self._member(key)
        return Container(member.value, self.style, member.gap if "\n" in member.gap else "")

    def append(self, value: Any) -> None:
        """Add an item, laid out like the last one."""
        self._add(None, value, self.members[-1].value if self.members else "null")

    def drop(self, positions: Collection[int]) -> None:
        kept = [member for position, member in enumerate(self.members) if position not in positions]
        if kept:
            kept[0].gap = self.members[0].gap
        self.members = kept

    def _member(self, key: int | str) -> _Member:
        # Of a key that is given twice, readers take the last.
        return self.members[key] if isinstance(key, int) else next(m for m in self.members[::-1] if m.key == key)

    def _add(self, key: str | None, value: Any, template: str) -> None:
        if self.members:
            gap = self.members[-1].gap
            gap = gap if len(self.members) > 1 or "\n" in gap else self.style.comma[1:]
        else:
            gap = self.margin and self.margin + self.style.indent
            self.closing = self.margin + self.closing.lstrip()
        head = "" if key is None else json.dumps(key, ensure_ascii=self.style.escaped) + self.style.colon
        self.members.append(_Member(gap, key, head, self._like(template, value, gap)))

    def _like(self, template: str, value: Any, gap: str) -> str:
        old = json.loads(template)
        margin = gap if "\n" in gap else ""
        if isinstance(value, dict) and isinstance(old, dict) and old:
            inner = Container(template, self.style, margin)
            inner.drop({position for position, member in enumerate(inner.members) if member.key not in value})
            for key, item in value.items():
                inner[key] = item
            return str(inner)
        if isinstance(value, list | tuple) and isinstance(old, list) and old:
            inner = Container(template, self.style, margin)
            inner.drop(range(len(value), len(old)))
            for position, item in enumerate(value):
                if position < len(old):
                    inner[position] = item
                else:
                    inner.append(item)
            return str(inner)
        if old == value and isinstance(old, bool) == isinstance(value, bool):
            return template
        if isinstance(old, int) and isinstance(value, float) and value.is_integer():
            value = int(value)
        return json.dumps(
            value,
            ensure_ascii=self.style.escaped,
            indent=self.style.indent if margin else None,
            separators=("," if margin else self.style.comma, self.style.colon),
        ).replace("\n", margin)


def _skip(text: str, at: int) -> int:
    return _BLANK.match(text, at).end()  # type: ignore[union-attr]


def escape(char: str) -> str:
    return json.dumps(char)[1:-1]
