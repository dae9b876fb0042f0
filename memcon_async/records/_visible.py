"""Text as a reader sees it: without terminal codes and characters that take no room."""

import re
from bisect import bisect_left, bisect_right

# Unicode's default-ignorable code points, and the controls that are not white space.
_NO_WIDTH = (
    r"\x00-\x08\x0e-\x1b\x7f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    r"\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_CODE = r"(?:\[[0-9;:?]{0,64}+[A-Za-z]|\(B)"
# Each also as JSON or repr spells it, escaped any number of times.
_HIDDEN = re.compile(
    rf"(?:\x1b{_CODE}|[{_NO_WIDTH}]|\\(?<!\\\\)\\*+(?:(?:u001[bB]|x1[bB]|033|e){_CODE}"
    r"|xad|u(?i:00ad|034f|180e|200[b-f]|202[a-e]|206[0-9a-f]|fe0[0-9a-f]|feff|db40\\++ud[c-f]\w\w)"
    r"|U000e0\w{3}))++"
)


def ascii_lower(text: str) -> str:
    """Only in ASCII does lower case keep every position."""
    return (text if text.isascii() else text.encode("ascii", "replace").decode()).lower()


class Visible:
    """`text` is what shows of the original, and `lower` the same in lower-case ASCII."""

    __slots__ = ("_places", "_skipped", "lower", "text")

    def __init__(self, original: str) -> None:
        self._places: list[int] = []
        self._skipped = [0]
        if "\\" in original or not original.replace("\n", " ").isprintable():
            original = _HIDDEN.sub(self._skip, original)
        self.text = original
        self.lower = ascii_lower(original)

    def original(self, start: int, end: int) -> tuple[int, int]:
        """Return where a stretch of `text` is in the original, with what is hidden inside it."""
        return (
            start + self._skipped[bisect_right(self._places, start)],
            end + self._skipped[bisect_left(self._places, end)],
        )

    def _skip(self, match: re.Match[str]) -> str:
        self._places.append(match.start() - self._skipped[-1])
        self._skipped.append(self._skipped[-1] + len(match[0]))
        return ""
