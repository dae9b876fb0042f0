"""Secrets known by their column's header, in CSV and in tables drawn with tabs or bars.

The text may have been escaped by JSON or repr any number of times. Each line is read a few times at
most, so the time is linear.
"""

import re
from collections.abc import Iterator

from memcon_async.records._secret_names import CUES, Holds, holds
from memcon_async.records._secret_settings import is_harmless
from memcon_async.records._secret_shapes import Secret

_DELIMITER = r"[,;|\t]|\\++t"
_HEADER = re.compile(
    rf"""(?:{"|".join(CUES)})[\w ]{{0,32}}+(?:\\*+")? *+(?:{_DELIMITER}|[\r\n]|\\++[rn])"""
)
_LINE = re.compile(r"(?:\\++[rn])*+((?:[^\r\n\\]++|\\++(?![rn]))*+)")
_RULE = re.compile(r"[-=+|: ]*")
_BEFORE_NAME = re.compile(r"""^(?:.*["']:?)? *""")
_NAME = re.compile(r"(?:[\w.#/-]+(?: [\w.()$#%/-]+){0,3})?")
_CELLS = {
    re.compile(delimiter): re.compile(
        rf"""\ *+(?:(?P<mark>\\*+")(?P<quoted>(?:(?P=mark){{2}}|(?!(?P=mark)).)*+)(?P=mark)
            (?=\ *+(?:{delimiter}|\\*+["']|$))
        |(?P<bare>(?:(?!{delimiter}|\\*+["'](?!\w))(?:\\++|.))*+))\ *+(?P<more>{delimiter})?""",
        re.VERBOSE,
    )
    for delimiter in (",", ";", r"\|", r"\t|\\++t")
}
_LONGEST_HEADER = 4096


def tabled_secrets(text: str, lower: str) -> list[Secret]:
    if not (("\n" in text or "\\n" in text) and _HEADER.search(lower)):
        return []
    found: list[Secret] = []
    above = ""
    table: tuple[re.Pattern[str], list[int]] | None = None
    for line in _LINE.finditer(text):
        if _RULE.fullmatch(line[1]):
            continue
        start, end = line.span(1)
        table = _columns(above, line[1]) or table
        cells = list(_cells(table[0], text, start, end)) if table else []
        if table and len(cells) > 1:
            secrets = (cells[column] for column in table[1] if column < len(cells))
            found += [(*it, "") for it in secrets if not is_harmless(text[slice(*it)])]
        else:
            table = None
        above = line[1][-_LONGEST_HEADER:] if _HEADER.search(lower, start, end + 16) else ""
    return found


def _columns(header: str, row: str) -> tuple[re.Pattern[str], list[int]] | None:
    """Return the pattern of a cell and the secret columns, if these two lines begin a table."""
    for delimiter, cell in _CELLS.items() if header else ():
        # Counted from the right, as the header may follow the start of a string that holds it all.
        names, size = delimiter.split(header), len(list(_cells(cell, row, 0, len(row))))
        if not 1 < size <= len(names):
            continue
        names = [_BEFORE_NAME.sub("", name.rstrip(' \\"')) for name in names[-size:]]
        # Prose has several words between its commas, and a list in code is indented and runs on.
        prose = ", " in header and " " in "".join(names)
        code = header[0].isspace() and header.endswith(",")
        columns = [n for n, name in enumerate(names) if _is_secret(name)]
        if columns and not (prose or code) and all(map(_NAME.fullmatch, names)):
            return cell, columns
    return None


def _is_secret(name: str) -> bool:
    return holds(name) is Holds.SECRET or name.lower() in ("pw", "pwd", "secret")


def _cells(cell: re.Pattern[str], text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    while match := cell.match(text, start, end):
        group = "quoted" if match["mark"] else "bare"
        yield match.start(group), match.start(group) + len(match[group].rstrip())
        if not match["more"]:
            return
        start = match.end()
