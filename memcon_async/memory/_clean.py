"""What incoming text goes through before it is stored, searched for or sent anywhere."""

import re

from ._render import CLOSE, OPEN

MASK = "[redacted]"

_SURROGATE = re.compile("[\ud800-\udfff]")
# A line of ours after a line break, which JSON or repr may have escaped any number of times.
_OUR_LINES = re.compile(
    r"""(?:(?:\r?\n|(?:\\++r)?\\++n)(?:\#\#|-|\ )\ (?:[^\n\\]++|\\++(?!n))*+)*+""", re.VERBOSE
)
_BREAK_AND_CLOSE = re.compile(rf"(\n|(?<!\\)\\{{1,16}}+n){re.escape(CLOSE)}")
_PREFIXES = ("## ", "- ", "  ")

_QUOTE = r"""\\*+["']?"""
_ASSIGNED = rf"{_QUOTE}[ \t]{{0,3}}(?::|=>?)[ \t]{{0,3}}"
_VALUE = r"""[^\s"'\\,;&<>()\[\]{}]"""
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_OPAQUE = r"(?=[\w.~+/-]{0,64}\d)[\w.~+/%-]{12,}+=*+"


def _after(prefixes: str) -> str:
    behind = (f"(?<={word}{joint})" for word in prefixes.split() for joint in ("", "[_-]"))
    return f"(?:{'|'.join(behind)})"


def _setting(name: str) -> str:
    """The value given to a name. Unquoted and after a colon it may be prose: "password: none"."""
    return (
        rf"""(?i){name}(?:{_ASSIGNED}\\*+(["'])(?!\[redacted\])((?:(?!\1)[^\\\n]|\\\\){{1,4096}}+)"""
        rf"|(?:=(?!=)|{_ASSIGNED}(?={_VALUE}{{0,64}}\d))(?![$=])({_VALUE}{{4,}}+))"
    )


# A shape is tried only where one of its cues starts, in any case. Its last group is the secret.
_SHAPES = [
    (cue, re.compile(pattern))
    for cues, pattern in [
        (
            "-----begin",
            r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
            r"(?:[\w+/=\s\\:,.]++|-(?!----))*+(?:-----END [A-Z ]{1,40}-----)?)",
        ),
        (
            "authorization",
            rf"(?i)authorization{_ASSIGNED}{_QUOTE}(?:bearer|basic|token|bot) ++({_VALUE}++)",
        ),
        ("bearer", rf"(?i)bearer ++({_OPAQUE})"),
        ("://", r"""://[^\s:/@"'\[]{0,128}+:([^\s/"'\[]{1,256})@"""),
        ("eyj", r"(?:(?<![\w-])|(?<=\\[nrt]))(eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+)"),
        ("sk-", rf"{_START}(sk-(?=[\w-]{{0,64}}[A-Z0-9]|[a-z]{{20}})[\w-]{{20,}}+)"),
        ("sk_ rk_", rf"{_START}([sr]k_(?:live|test)_\w{{16,}}+)"),
        (
            "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- whsec_ pypi-age",
            rf"{_START}((?:gh[pousr]_|github_pat_|glpat-|whsec_|pypi-AgE)[\w-]{{20,}}+)",
        ),
        ("hf_ npm_ gsk_ xai-", rf"{_START}((?:hf_|npm_|gsk_|xai-)[A-Za-z0-9]{{30,}}+)"),
        ("xox xapp-", rf"{_START}((?:xox[abeprs]|xapp)-[\w-]{{10,}}+)"),
        ("hooks.slack", r"hooks\.slack\.com/services/([\w/]++)"),
        ("akia asia", rf"{_START}(A[KS]IA[A-Z0-9]{{16}})\b"),
        ("aiza ya29.", rf"{_START}((?:AIza|ya29\.)[\w-]{{30,}}+)"),
        ("sg.", rf"{_START}(SG\.[\w-]{{20,24}}\.[\w-]{{40,}}+)"),
        ("pass", _setting("pass(?:word|wd|phrase)")),
        ("secret", _setting("secret")),
        ("key", _setting(_after("api access secret private account") + "key")),
        (
            "token",
            _setting(_after("access auth api refresh session bot private security") + "token"),
        ),
        ("token", rf"(?i)(?<!page_)(?<!next_)(?<!page)(?<!next)token=({_OPAQUE})"),
    ]
    for cue in cues.split()
]
_PLAIN_SHAPES = [(cue, shape) for cue, shape in _SHAPES if cue[-1] not in "-_"]


def clean(text: str) -> str:
    """Mend lone surrogates, drop recalled blocks that came back, and mask credentials."""
    if OPEN in text:
        text = _without_recalls(text)
    if CLOSE in text:
        text = _without_tails(text)
    if text.isascii():
        lower = text.lower()
    else:
        text = _SURROGATE.sub("\ufffd", text)
        lower = text.encode("ascii", "replace").decode().lower()  # keeps every position
    spans = []
    for cue, shape in _SHAPES if "-" in text or "_" in text else _PLAIN_SHAPES:
        if cue in lower:
            spans += _secrets(text, lower, cue, shape)
    if not spans:
        return text
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += (text[done:start], MASK)
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _secrets(text: str, lower: str, cue: str, shape: re.Pattern[str]) -> list[tuple[int, int]]:
    spans, place = [], 0
    while (place := lower.find(cue, place)) >= 0:
        if match := shape.match(text, place):
            spans.append(match.span(match.lastindex or 0))
            place = match.end()
        else:
            place += len(cue)
    return spans


def _without_recalls(text: str) -> str:
    first, *blocks = text.split(OPEN)
    kept = [first]
    for block in blocks:
        _, closed, rest = block.partition(CLOSE)
        if not closed:  # It was cut short, so it ends where our lines do.
            lines = _OUR_LINES.match(block)
            rest = block[lines.end() if lines else 0 :]
        kept.append(rest)
    # Joining the pieces must not make a new marker.
    return "".join(kept).replace(OPEN, f"({OPEN[1:-1]})")


def _without_tails(text: str) -> str:
    """Drop what is left of a block that lost its start: our lines, up to the closing marker."""
    before_marker = _BREAK_AND_CLOSE.search(text)
    if before_marker is None:
        return text
    line_break = before_marker[1]
    alone = "" if line_break == "\n" else r"(?<!\\)"
    kept: list[str] = []
    for line in re.split(alone + re.escape(line_break), text):
        ours = len(kept) > 2 and all(last.startswith(_PREFIXES) for last in kept[-2:])
        if ours and line.startswith(CLOSE):
            while len(kept) > 1 and kept[-1].startswith(_PREFIXES):
                kept.pop()
            line = line.removeprefix(CLOSE)
        kept.append(line)
    return line_break.join(kept)
