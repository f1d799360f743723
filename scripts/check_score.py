"""A check that the score on published tables, read from standard input, is high enough."""

import re
import sys

_LEAST_RIGHT, _LEAST_NUMBERS, _LEAST_RIGHT_IN_A_COLLECTION = 90, 94, 75
_MOST_SILENT, _MOST_NOISY = 2, 20


def main() -> int:
    """Print the score, and return the exit status."""
    text = sys.stdin.read()
    print(text, end="")
    found = re.findall(r"(?m)^(\w+): .* right ([\d.]+)%, numbers ([\d.]+)%$", text)
    scores = {name: (float(right), float(numbers)) for name, right, numbers in found}
    right, numbers = scores.pop("all", (0, 0))
    worst = min((right for right, _ in scores.values()), default=0)
    silent, noisy = map(float, re.findall(r"(?m)^silent ([\d.]+)%, noisy ([\d.]+)%$", text)[0])
    if silent > _MOST_SILENT or noisy > _MOST_NOISY:
        print(
            "Too many published tables are silently wrong, or needlessly warned of.",
            file=sys.stderr,
        )
        return 1
    if right < _LEAST_RIGHT or numbers < _LEAST_NUMBERS or worst < _LEAST_RIGHT_IN_A_COLLECTION:
        print("The score on published tables has fallen.", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
