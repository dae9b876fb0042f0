"""What incoming text goes through before it is stored, searched for or sent anywhere."""

import re

from ._render import CLOSE, OPEN

MASK = "[redacted]"

_SURROGATE = re.compile("[\ud800-\udfff]")
# A line of ours after a line break, which JSON or repr may have escaped any number of times.
_OUR_LINES = re.compile(
    r"""(?:(?:\r?\n|(?:\\++r)?\\++n)(?:\#\#|-|\ )\ (?:[^\n\\]++|\\++(?!n))*+)*+""", re.VERBOSE
)

_QUOTE = r"""\\*+["']?"""
_ASSIGNED = rf"{_QUOTE}[ \t]{{0,3}}(?::|=>?)[ \t]{{0,3}}"
_VALUE = r"""[^\s"'\\,;&<>()\[\]{}]"""
_SECRET_NAME = (
    r"(?:password|passwd|passphrase|secret|(?:api|access|secret|private|account)[_-]?key"
    r"|(?:access|auth|api|refresh|session|bot|private|security|github|hf)[_-]?token)"
)
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"

# Each shape is looked for only in text that holds one of its cues, in lower case. What a shape's
# first group matches is kept.
_SHAPES = [
    (cues.split(), re.compile(pattern))
    for cues, pattern in [
        (
            "-----begin",
            r"()-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
            r"(?:[\w+/=\s\\:,.]++|-(?!----))*+(?:-----END [A-Z ]{1,40}-----)?",
        ),
        (
            "authorization",
            rf"(?i)(authorization{_ASSIGNED}{_QUOTE}(?:bearer|basic|token|bot) ++){_VALUE}++",
        ),
        ("bearer", r"(?i)(bearer ++)(?=[\w.~+/-]{0,64}\d)[\w.~+/-]{12,}+=*+"),
        ("://", r"""(://[^\s:/@"'\[]{0,128}+:)[^\s/"'\[]{1,256}(?=@)"""),
        ("eyj", r"()(?:(?<![\w-])|(?<=\\[nrt]))eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"),
        ("sk-", rf"(){_START}sk-(?=[\w-]{{0,64}}[A-Z0-9])[\w-]{{20,}}+"),
        ("k_live_ k_test_", rf"(){_START}[sr]k_(?:live|test)_\w{{16,}}+"),
        (
            "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- whsec_ pypi-age",
            rf"(){_START}(?:gh[pousr]_|github_pat_|glpat-|whsec_|pypi-AgE)[\w-]{{20,}}+",
        ),
        ("hf_ npm_ gsk_ xai-", rf"(){_START}(?:hf_|npm_|gsk_|xai-)[A-Za-z0-9]{{30,}}+"),
        ("xox xapp-", rf"(){_START}(?:xox[abeprs]|xapp)-[\w-]{{10,}}+"),
        ("hooks.slack", r"(hooks\.slack\.com/services/)[\w/]++"),
        ("akia asia", rf"(){_START}A[KS]IA[A-Z0-9]{{16}}\b"),
        ("aiza ya29.", rf"(){_START}(?:AIza|ya29\.)[\w-]{{30,}}+"),
        ("sg.", rf"(){_START}SG\.[\w-]{{20,24}}\.[\w-]{{40,}}+"),
        (
            "passw passphrase secret key token",
            rf"""(?i)({_SECRET_NAME}{_ASSIGNED}\\*+(["']))(?!\[redacted\])"""
            r"""(?:(?!\2)[^\\\n]){1,4096}+""",
        ),
        # Unquoted, a value after a colon may be prose, as in "password: required".
        (
            "passw passphrase secret key token",
            rf"(?i)({_SECRET_NAME}(?:=(?!=)|{_ASSIGNED}(?={_VALUE}{{0,64}}\d)))"
            rf"(?![$=]){_VALUE}{{4,}}+",
        ),
        ("token=", r"(?i)(token=)(?=[\w.~+/-]{0,64}\d)[\w.~+/%-]{16,}+"),
    ]
]
_CUES = sorted({cue for cues, _ in _SHAPES for cue in cues})


def clean(text: str) -> str:
    """Mend lone surrogates, drop recalled blocks that came back, and mask credentials."""
    if not text.isascii():
        text = _SURROGATE.sub("\ufffd", text)
    if OPEN in text:
        text = _without_recalls(text)
    lower = text.lower()
    if any(map(lower.__contains__, _CUES)):
        for cues, shape in _SHAPES:
            if any(map(lower.__contains__, cues)):
                text = shape.sub(rf"\1{MASK}", text)
    return text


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
