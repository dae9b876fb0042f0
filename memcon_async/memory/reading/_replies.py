"""Evidence in a reply that its action was refused. Holding the word "error" is none."""

import json
import re
from typing import Any

from ..text import lists

_ERROR = re.compile(
    rf"""(?ix) \W{{0,3}} (?:
        \w*(?:{"|".join(sorted(lists.ERROR_LABELS))})"?\ ?[:\uff1a]
            (?!\ ?(?:null|false|none|0\b|""|\[\]|\{{\}}))
        | traceback\ \(
        | (?:(?:process\ )?exit(?:ed\ with)?[ _](?:code|status)|returncode) \W{{1,4}} [1-9]
        | (?:http(?:/[\d.]+)?(?:\ error)?|status(?:[ _]code)?) \W{{1,3}} [45]\d\d\b
        | [45]\d\d\ (?:bad|unauth|forbid|not\ |conflict|unproc|too\ many|internal|service\ un)
        | (?:the\ )?user\ (?:has\ )?(?:rejected|denied|declined|cancell?ed|doesn't\ want)
            .{{0,30}}\b(?:tool|call|action|command|request)\b )
    | \{{.{{0,40}}? ["'](?:ok|success)["']:\ ?false"""
)
_REFUSAL = re.compile(
    r"""(?ix) \W{0,3} (?: error\b(?!["']|\ (?:rate|count|log|budget)) | failed\ to | invalid\b
        | unable\ to | cannot | can't | could\ not | no\ such | forbidden | unauthori[sz]ed
        | (?:refused|rejected|denied|declined|blocked|failed|not\ allowed): )
    | [^\n{\[]{0,100} \b(?<!\b0\ )(?<!\bno\ )(?<!\bas\ )
      (?: not\ (?:found|valid|allowed) | denied | failed | is\ invalid | cannot\ be\ \w+ ) \W*$"""
)
_DONE = dict(deny="denied", reject="rejected", decline="declined", block="blocked")  # noqa: C408
_REPORTS = re.compile(
    r'(?i)"(?:is_?error|error|ok|success|status(?:_?code)?|(?:exit|return)_?code)"'
)
_LONGEST_RECORD = 100_000
_MOST_ENVELOPE_FIELDS = 4


def is_error(reply: str, *, reads: bool = False) -> bool:
    """Whether it has a form kept for errors: a label, an exit code, a status or a flag."""
    if _ERROR.match(reply[:300]):
        return True
    if not (reply.startswith("{") and len(reply) < _LONGEST_RECORD and _REPORTS.search(reply)):
        return False
    try:
        record = json.loads(reply)
    except (ValueError, RecursionError):
        return False
    fields = {name.lower().replace("_", ""): value for name, value in record.items()}
    if fields.get("iserror") is True:
        return True
    # A record that was looked up may tell of a failure of its own, as a build's does.
    looked_up = reads and ("id" in fields or len(fields) > _MOST_ENVELOPE_FIELDS)
    return not looked_up and _reports_failure(fields, reads=reads)


def _reports_failure(fields: dict[str, Any], *, reads: bool) -> bool:
    status = fields.get("statuscode", fields.get("status"))
    code = fields.get("exitcode", fields.get("returncode"))
    return (
        (isinstance(code, int) and code != 0)
        or (isinstance(status, int) and 400 <= status < 600)
        or status == "error"
        or (status in ("failed", "failure") and not reads)
        or fields.get("ok", fields.get("success")) is False
        or (isinstance(error := fields.get("error"), str | dict) and bool(error))
    )


def is_refusal(reply: str, tool_words: list[str]) -> bool:
    """Whether the reply as a whole is a sentence that says no, which was not the tool's job."""
    start = reply[:200]
    done = (_DONE[word] for word in tool_words if word in _DONE)
    return _REFUSAL.match(start) is not None and not any(word in start.lower() for word in done)
