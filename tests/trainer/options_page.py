#!/usr/bin/env python3
"""Compares docs/options.md with what the trainer's --help prints, or writes the page from that.

Usage: tests/trainer/options_page.py TRAINER [--write]
"""

import difflib
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs/options.md"
HEAD = """\
# Options

This page is what `trainer --help` and `trainer COMMAND --help` print, and a test keeps it so.
`tests/trainer/options_page.py build/trainer --write` makes it anew.

Any option can stand in the `--config` file (`batch = 256`), which may also hold those of other
commands. The command line overrides it. A switch may be followed by `on` or `off`. Defaults are in
brackets. `source jobs/completion.bash` lets bash complete commands, options and values.
"""
# A row's first line; the text starts in column 27, or on the next line after a long name.
OPTION = re.compile(r"  (--\S+(?: \S+)?)(?:\s+(.*))?")


def help_of(trainer: str, *command: str) -> list[str]:
    """The paragraphs of the help."""
    return subprocess.check_output([trainer, *command, "--help"], text=True).split("\n\n")


def options_in(group: str) -> list[tuple[str, str]]:
    """The usage and the meaning of each option below a group's title."""
    options: list[tuple[str, str]] = []
    for line in group.splitlines()[1:]:
        if row := OPTION.fullmatch(line):
            options.append((row[1], row[2] or ""))
        else:
            usage, meaning = options.pop()
            options.append((usage, f"{meaning} {line.strip()}".strip()))
    return options


def table_row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def page_of(trainer: str) -> str:
    _, overview, exit_codes, *default_options = help_of(trainer)
    usages = re.findall(r"^(trainer \[?([a-z]+).*)\n    (.*)$", overview, re.MULTILINE)
    page = HEAD + "\n" + table_row("Command", "Job") + table_row("---", "---")
    groups: dict[str, dict[tuple[str, str], list[str]]] = {}
    for usage, command, purpose in usages:
        page += table_row(f"`{usage}`", purpose)
        heading, *paragraphs = help_of(trainer, command)
        assert heading == f"{usage}\n    {purpose}", f"{command} --help and --help disagree"
        assert command != "train" or paragraphs == default_options, "--help is not train's"
        for group in paragraphs:
            for option in options_in(group):
                groups.setdefault(group.split(":")[0], {}).setdefault(option, []).append(command)
    page += f"\n{exit_codes.splitlines()[0]} `trainer --version` names the libraries too.\n"

    for title, options in groups.items():
        page += f"\n## {title}\n\n" + table_row("Option", "Commands", "Meaning")
        page += table_row("---", "---", "---")
        for (usage, meaning), commands in options.items():
            users = "all" if len(commands) == len(usages) else ", ".join(commands)
            page += table_row(f"`{usage}`", users, meaning.replace("*", r"\*"))
    return page


def main() -> int:
    page = page_of(sys.argv[1])
    if sys.argv[2:] == ["--write"]:
        PAGE.write_text(page)
    if page == PAGE.read_text():
        return 0
    old, new = PAGE.read_text().splitlines(True), page.splitlines(True)
    sys.stdout.writelines(difflib.unified_diff(old, new, str(PAGE), "--help", n=0))
    print(f"The page differs from the help. Run: {sys.argv[0]} {sys.argv[1]} --write")
    return 1


if __name__ == "__main__":
    sys.exit(main())
