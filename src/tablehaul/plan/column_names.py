"""Names that PostgreSQL accepts and people can type."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import count

from tablehaul.options import MAX_NAME_BYTES

SYSTEM_COLUMNS = frozenset({"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"})
_SYMBOLS = {
    "!": "exclamation", "#": "hash", "$": "dollar", "%": "percent", "&": "and", "(": "paren",
    ")": "close_paren", "*": "star", "+": "plus", ",": "comma", "-": "minus", ".": "dot",
    "/": "slash", ":": "colon", ";": "semicolon", "<": "lt", "=": "eq", ">": "gt", "?": "question",
    "@": "at", "[": "bracket", "]": "close_bracket", "£": "pound", "€": "euro",
}  # fmt: skip


@lru_cache(maxsize=1 << 12)
def snake_case(name: str) -> str:
    """Return a name as lower-case words joined by underscores. Letters of any script are kept."""
    name = unicodedata.normalize("NFKC", name)
    words = []
    for index, character in enumerate(name):
        # Combining marks are part of a word in scripts such as Devanagari.
        if unicodedata.category(character)[0] not in "LNM":
            words.append("" if character in "'’" else "_")
        else:
            words.append(f"_{character}" if _starts_word(name, index) else character)
    return re.sub("_+", "_", "".join(words).lower()).strip("_")


def _starts_word(name: str, index: int) -> bool:
    """Return whether the character at `index` is a capital that starts a word in camel case.

    The I of OrderId and the L of PULocation do. The H of pH and the D of IDs do not.
    """
    if not index or not name[index].isupper():
        return False
    before, after = name[max(0, index - 2) : index], name[index + 1 : index + 3]
    if before[-1].islower():
        return (len(before) == 2 and before[0].isalpha()) or after[:1].islower()
    return before[-1].isalnum() and len(after) == 2 and after.isalpha() and after.islower()


def column_names(originals: list[str], reserved: Iterable[str] = ()) -> list[str]:
    """Return a unique snake_case name for each column, none of which is in `reserved`.

    Symbols are spelled out where they are all that a name has, or tell equal names apart. The name
    of a system column gets an underscore, and a column without a name is called by its number.
    """
    names = [snake_case(original) for original in originals]
    indexes_by_name = defaultdict(list)
    for index, name in enumerate(names):
        indexes_by_name[name].append(index)
    for name, indexes in indexes_by_name.items():
        symbols = [set(originals[index]) & _SYMBOLS.keys() for index in indexes]
        shared = set.intersection(*symbols) if name else set()
        for index, own in zip(indexes, symbols, strict=True):
            distinguishing = own - shared
            if len(distinguishing) > 2 or {"(", ")"} == distinguishing:
                distinguishing -= {"(", ")"}
            spelled = {ord(symbol): f"_{_SYMBOLS[symbol]}_" for symbol in distinguishing}
            names[index] = snake_case(originals[index].translate(spelled))
    names = [f"{name}_" if name in SYSTEM_COLUMNS else name for name in names]
    return unique([name or f"column_{n}" for n, name in enumerate(names, 1)], reserved)


def unique(
    names: list[str], reserved: Iterable[str] = (), limit: int = MAX_NAME_BYTES
) -> list[str]:
    """Cut names to PostgreSQL's length, and number those that then repeat or are reserved."""
    prefix_counts = Counter(map(with_suffix, set(names)))
    names = [
        without_middle(name) if prefix_counts[with_suffix(name)] > 1 else with_suffix(name)
        for name in names
    ]
    taken = set(reserved)
    own = set(names)
    for index, name in enumerate(names):
        if name in taken:
            numbered = (with_suffix(name, f"_{number}", limit) for number in count(2))
            names[index] = next(new for new in numbered if new not in taken and new not in own)
        taken.add(names[index])
    return names


def without_middle(name: str, limit: int = MAX_NAME_BYTES) -> str:
    """Drop the middle of a name that is too long, to keep the end that tells it apart."""
    data = name.encode()
    if len(data) <= limit:
        return name
    half = (limit - 1) // 2
    return "_".join(part.decode(errors="ignore").strip("_") for part in (data[:half], data[-half:]))


def with_suffix(name: str, suffix: str = "", limit: int = MAX_NAME_BYTES) -> str:
    """Return a name with a suffix, cut so that the two fit PostgreSQL's limit in bytes."""
    return name.encode()[: limit - len(suffix)].decode(errors="ignore") + suffix
