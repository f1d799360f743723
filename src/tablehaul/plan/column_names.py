"""Turn the names in a source into names that PostgreSQL takes and people can type."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import count

from tablehaul.options import MAX_NAME_BYTES

SYSTEM_COLUMNS = frozenset({"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"})
_SYMBOLS = {
    "!": "exclamation", "#": "hash", "$": "dollar", "%": "percent", "&": "and", "(": "paren",
    ")": "close_paren", "*": "star", "+": "plus", ",": "comma", "-": "minus", ".": "dot",
    "/": "slash", ":": "colon", ";": "semicolon", "<": "lt", "=": "eq", ">": "gt", "?": "question",
    "@": "at", "[": "bracket", "]": "close_bracket", "£": "pound", "€": "euro",
}  # fmt: skip


def snake_case(name: str) -> str:
    name = unicodedata.normalize("NFKC", name)
    words = []
    for index, character in enumerate(name):
        # Marks are part of a word in scripts such as Devanagari.
        if unicodedata.category(character)[0] not in "LNM":
            words.append("" if character in "'’" else "_")
        else:
            words.append(f"_{character}" if _starts_word(name, index) else character)
    return re.sub("_+", "_", "".join(words).lower()).strip("_")


def _starts_word(name: str, index: int) -> bool:
    """The I of OrderId and the L of PULocation do. The H of pH and the D of IDs do not."""
    if not index or not name[index].isupper():
        return False
    before, after = name[max(0, index - 2) : index], name[index + 1 : index + 3]
    if before[-1].islower():
        return (len(before) == 2 and before[0].isalpha()) or after[:1].islower()
    return before[-1].isalnum() and len(after) == 2 and after.isalpha() and after.islower()


def column_names(originals: list[str], reserved: Iterable[str] = ()) -> list[str]:
    names = [snake_case(original) for original in originals]
    alike = defaultdict(list)
    for index, name in enumerate(names):
        alike[name].append(index)
    for name, indexes in alike.items():
        symbols = [set(originals[index]) & _SYMBOLS.keys() for index in indexes]
        shared = set.intersection(*symbols) if name else set()
        for index, own in zip(indexes, symbols, strict=True):
            telling = own - shared
            if len(telling) > 2 or {"(", ")"} == telling:
                telling -= {"(", ")"}
            spelled = {ord(symbol): f"_{_SYMBOLS[symbol]}_" for symbol in telling}
            names[index] = snake_case(originals[index].translate(spelled))
    names = [f"{name}_" if name in SYSTEM_COLUMNS else name for name in names]
    return unique([name or f"column_{n}" for n, name in enumerate(names, 1)], reserved)


def unique(names: list[str], reserved: Iterable[str] = ()) -> list[str]:
    """Cut names to PostgreSQL's length, and number those that then repeat."""
    heads = Counter(map(_cut, set(names)))
    names = [_shortened(name) if heads[_cut(name)] > 1 else _cut(name) for name in names]
    taken = set(reserved)
    own = set(names)
    for index, name in enumerate(names):
        if name in taken:
            numbered = (_cut(name, f"_{number}") for number in count(2))
            names[index] = next(new for new in numbered if new not in taken and new not in own)
        taken.add(names[index])
    return names


def _shortened(name: str) -> str:
    """Long names that begin alike keep their ends, which tell them apart."""
    data = name.encode()
    if len(data) <= MAX_NAME_BYTES:
        return name
    half = MAX_NAME_BYTES // 2
    return "_".join(part.decode(errors="ignore").strip("_") for part in (data[:half], data[-half:]))


def _cut(name: str, suffix: str = "") -> str:
    return name.encode()[: MAX_NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix
