"""Results go to standard output as Markdown, for the page of figures. Progress goes to standard error."""

import sys


def print_header(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def progress(*words: object) -> None:
    print(*words, file=sys.stderr, flush=True)
