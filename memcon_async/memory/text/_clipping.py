"""Shortening what tools and models print, so that what mattered in it stays."""

import re
from collections.abc import Sequence

_DATA_URL = re.compile(r"data:([\w/+.-]{1,60});(?:[\w=.-]{1,40};){0,3}base64,[\w+/=\\-]*+")
_ENCODED = re.compile(r"(?<![A-Za-z0-9+/])(?=[A-Za-z+/]{0,99}\d)[A-Za-z0-9+/]{400,}+=*")
_COLOUR = re.compile(r"\x1b\[[\d;?]{0,30}[A-Za-z]")
_REASONING = re.compile(r"(?is)<(think|thinking|reasoning|thought)>.*?(?:</\1>|\Z)")
_REASONING_END = re.compile(r"(?i)</(?:think|thinking|reasoning|thought)>")
_ERROR_LINE = re.compile(
    r"(?m)^[ \t]{0,8}(?:[\w.]{0,60}(?:Error|Exception): |E {2,}\w|FAIL(?:ED)?\b|fatal: |panic: "
    r"|[^\n]{0,80}?\b(?:error(?: TS\d+|\[\w+\])?:|ERROR\b|FATAL\b))[^\n]*"
)
_JSON = re.compile(r"""\s*(?:\{|\[\s*[{["])""")
_SENTENCE = re.compile(r"(?s)(?=.)(?:[^\n.!?\u3002\uff01\uff1f]|[.!?](?=\S))*+.?\s*")
_SEARCHED = 4000
_LONGEST_ERROR = 160


def clip(text: str, size: int) -> str:
    """The text in at most `size` characters, marked if it was cut."""
    return text if len(text) <= size else text[: size - 1] + "…"


def ends(text: str, size: int) -> str:
    """About `size` characters from both ends. Most are from the last, where a request is."""
    return text if len(text) <= size else f"{text[: size // 3]} … {text[-size * 2 // 3 :]}"


def sentences(text: str) -> list[str]:
    """The text's lines and sentences, each with the space after it."""
    return _SENTENCE.findall(text)


def tidy(output: str) -> str:
    """The output as a terminal would leave it, with a short mark for encoded data."""
    if "\x1b" in output:
        output = _COLOUR.sub("", output)
    if "\r" in output:
        output = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in output.split("\n"))
    if ";base64," in output:
        output = _DATA_URL.sub(r"[\1 data]", output)
    return _ENCODED.sub("[encoded data]", output) if len(output) >= 400 else output


def without_reasoning(reply: str) -> str:
    """A model's reply less its reasoning, whose opening tag a chat template may have supplied."""
    if "<" not in reply:
        return reply
    return _REASONING_END.split(_REASONING.sub("", reply))[-1].strip()


def error_line(output: str) -> str | None:
    """The last line that reports an error."""
    lines = _ERROR_LINE.findall(output[-25 * _SEARCHED :])
    return clip(lines[-1].strip(), _LONGEST_ERROR) if lines else None


def excerpt(output: str, size: int, used: Sequence[str] = ()) -> str:
    """About `size` characters of an output, and as many again for the things `used` from it.

    A log keeps its end and its last error. Data and prose keep their start.
    """
    if len(output) <= size:
        return output
    if output.count("\n") > 2 and not _JSON.match(output):
        head, tail = output[: size // 3].rstrip(), output.rstrip()[-size * 2 // 3 :]
        tail = tail.partition("\n")[2] or tail
        error = error_line(output)
        if error is None or error in tail or error in head:
            return f"{head} … {tail}"
        return f"{head} … {error}" if tail in error else f"{head} … {error} … {tail}"
    space = output.rfind(" ", size // 2, size)
    head = output[: space if space > 0 else size]
    rest = output[len(head) : _SEARCHED]
    found = [thing for thing in used if thing in rest and thing not in head]
    if last := re.search(r"\b\w*(?:Error|Exception): .*", output[len(head) :][-_LONGEST_ERROR:]):
        return f"{head} … {last[0]}"
    return f"{head} … {clip(' … '.join(found), size)} …" if found else f"{head} …"
