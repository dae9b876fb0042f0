"""Secrets known by the name that they are given to, in configuration, code, headers and commands.

From a cue such as "pass" we take the whole name, then what joins it to a value, then the value.
The text may have been escaped by JSON or repr any number of times. A value that is found is not
looked at again, and one that is turned down has cost a bounded amount, so the time is linear.
"""

import re

from memcon_async.records._secret_names import CUES, Holds, holds
from memcon_async.records._secret_shapes import OPAQUE, SPACE, Secret

_NEAR = 256
"""How far around a name its line is read, to tell configuration from code and prose."""

_Q = r"""\\*+["']"""
_GAP = rf"{SPACE}{{0,64}}+"
_BREAK = r"(?:\r?\n|(?:\\++r)?\\++n)"
_BLANK = r"(?:\s|\\++[nrt]){0,128}+"
_JOINT = re.compile(
    rf"""(?P<rest>[\w.-]{{0,64}}+)(?:
      (?P<element>(?:{_Q})?(?:\ [^<>\n]{{0,256}}+)?>|</\w++>{_BLANK}<(?:value|string)>)
        {_BLANK}(?:<!\[CDATA\[)?(?=[^<\n]{{1,4096}}+{_BLANK}</)
    | (?P<pair>(?:{_Q})?,?{_BLANK}(?:{_Q})?(?i:value)(?:{_Q})?\ ?[:=]{_GAP}
        |{_Q}\ \{{[^{{}}]{{0,256}}?default{_GAP}={_GAP})  # A variable of Terraform's.
    | (?P<closed>{_Q}\]?|(?:\]|%5[Dd])(?==)|\*\*|`)?(?P<gap>{_GAP})
        (?:(?::\ ?[\w\[\]|&. ]{{1,40}}?\ )?(?P<equals>[:?]?=>?)(?!=)|:(?!:)(?:\*\*(?=\ |{_BREAK}))?)
        (?P<after>{_GAP})
        (?:(?P<block>[|>][+-]?{_BREAK}{SPACE}++)|(?P<below>{_BREAK}{_BLANK}))?
    | (?P<argument>{_Q},\ ?)(?={_Q})
    | (?P<spaced>{SPACE}{{1,8}}+)(?P<verb>is:?\ )?
    )""",
    re.VERBOSE,
)
_NAME_BACKWARDS = re.compile(r"(?:(?![nrt]\\)[A-Za-z0-9_.-]){0,64}+")
_LAST_BREAK = re.compile(r"(?s).*(?:\n|\\n)")
# What may come before a setting on its line: indentation, a list's dash, a diff's or a comment's
# mark, a line's number, grep's file name, and the quote that opens a string of JSON.
_LINE_START = re.compile(
    r"""(?:.*["'])?(?:\S*[:-]\d+[:-]|[\w/.-]+\.\w+:)?(?:[\s\d>#;<*+|-]|\\+t)*+(?:export |set )?"""
)
_OPENING = re.compile(r"""(?:Secret\w{0,8}\(|[bru@])?(\\*+)(["'`])(\1\2\1\2)?""")
_IN_QUOTES = re.compile(r"""(\\++)(.?)|(["'`\n])""", re.DOTALL)
_AFTER_QUOTES = r"""(?:[\s,;:.)\]}>/&|\\"'`]|$)"""
_CLOSED = re.compile(_AFTER_QUOTES)
# The quote closed a string that ends in the name, as in input("Password: ").
_NOT_OPENED = re.compile(r"""\s|[)\]},;+%]++(?:[\s"':.]|\\+[n"']|$)|\.\w+\(|\+\w+[+)]""")

_PART = rf"""[^\s"'`\\&;,<]++|\\++(?![nrt"'\s]|$)|\\*+["'`](?!{_AFTER_QUOTES})|<(?!/|br)"""
_NEXT = r"""(?:[\w.%\[\]-]{1,64}+(?:\ \w{1,16}+){0,2}=|[\s"'&]|\\++[nrt"']|$)"""
_TOKEN = rf"(?:{_PART}|[&;,](?!{_NEXT}))++"
_BARE = re.compile(_TOKEN)
_PHRASE = re.compile(rf"{_TOKEN}(?:,?\ (?![#;(|&-]|//|[\w.-]{{1,64}}+[=:]){_TOKEN})*+")
_ELEMENT = re.compile(r"(?:(?!\]\]>|\\+n)[^<\n])++")
_IN_CONNECTION_STRING = re.compile(r"""\{[^}\n]{1,256}+\}(?=;)|[^;="'\\\n]{1,256}+(?=;)""")
_LINE_END = re.compile(rf"""[.,;]?{_GAP}(?:$|[\r\n#,;)}}]|\\++[nr]|{_Q}|[\w.-]{{1,64}}+[=:])""")
_ALONE = re.compile(rf"{_GAP}(?:$|[\r\n#]|\\++[nr]|{_Q})")
_NEXT_SETTING = re.compile(r"[\w.-]++(?::$|=[^=])|[#\[<`]|.*[.:]$")
_STATEMENT = re.compile(r"\b(?:if|elif|while|for|with|class|case|except)\ [^\"']*$")
_PLAIN_WORDS = re.compile(rf"""(?: [A-Za-z]++)++(?=$|[\r\n]|\\++[nr]|{_Q})""")
_COMMAND = re.compile(
    r" (?:make|npm|npx|yarn|pnpm|node|python|pytest|uv|poetry|psql|mysql|docker|bash|sh|go|cargo"
    r"|bundle|rails|rake|java|mvn|gradle|php|terraform|aws|git|gh|sudo|env|restic|borg|flask)\b"
)

_PLACEHOLDER = re.compile(
    r"""\[redacted\]|\$[{(]|\{\{|<%|\#\{|%\(|(?:
        \$[A-Z_][A-Z0-9_]*|\$\d|\$[A-Za-z_:]*(?i:pass|pw|secret|key|token)[A-Za-z_]*|%\w+%|%s
        |\{[A-Za-z_.]*\}|<[A-Za-z_ |-]+>|\[[A-Za-z_ -]+\]|[*•.…xX_-]+|!(?:vault|secret|Ref|Sub)
        |\W{1,2}
    )$""",
    re.VERBOSE,
)
_CALL = re.compile(
    r"""(?:await\ |new\ |[(\[{*&$])*+[A-Za-z_](?:[\w.]|::|->)*+[(\[]
    (?:$|[\r\n"']|\\+[n"']|[^\n]*?[)\]](?:[\s,;.:)\]}"'\\]|$))""",
    re.VERBOSE,
)
_ATTRIBUTE = re.compile(
    r"(?:self|this|cls|args|opts|options|config|cfg|conf|settings|os|process|env|var|local|data"
    r"|req|request|form|user|params)\.[A-Za-z_][\w.]*"
    rf"|[A-Za-z_][\w.]*\.[A-Za-z_]*(?i:{'|'.join(CUES)})[A-Za-z_.]*"
)
_OPERATORS = (",", ")", ";", " or ", " if ", " + ")
_NOT_A_VALUE = frozenset(
    """none null nil undefined true false yes no on off str string bytes int bool boolean any text
    secretstr optional required missing empty unset invalid incorrect wrong expired changed updated
    hidden ok n/a not must should cannot can is was too the a an this that your please enter see if
    lambda await new function permission sorry error at""".split()
)
_OPAQUE = re.compile(rf"(?!0x|\d+$)(?:base64:)?{OPAQUE}")
_UNWORDLIKE = re.compile(r"(?=.*[A-Za-z])(?=.*[\d!@#$%^&*]).{6}")
_PATH = re.compile(r"~?/[\w.-]*(?:/|$)|\.\.?/|[A-Z]:\\|\w+://")
_BY_SPACE = re.compile(r"""(?:(?:^|["'])\s*(?:ENV|setx?)|\b(?:config\w* set|login \S+)) +$""")


def named_secrets(text: str, lower: str) -> list[Secret]:
    found: list[Secret] = []
    for cue in CUES:
        if cue not in lower:
            continue
        place = 0
        while (place := lower.find(cue, place)) >= 0:
            joint = _JOINT.match(text, place)
            if joint and (secret := _secret(text, joint)):
                found.append(secret)
                place = secret[1]
            else:
                place = joint.end("rest") if joint else place + len(cue)
    return found


def _secret(text: str, joint: re.Match[str]) -> Secret | None:
    backwards = _NAME_BACKWARDS.match(text[max(joint.start() - 65, 0) : joint.start()][::-1])
    assert backwards
    start = joint.start() - backwards.end()
    name = text[start : joint.end("rest")]
    kind = holds(name.lstrip("-"))
    if kind is None or (kind is not Holds.SECRET and joint["spaced"] and name[0] != "-"):
        return None
    before = text[max(start - _NEAR, 0) : start]
    if last_break := _LAST_BREAK.match(before):
        before = before[last_break.end() :]
    setting = _Setting(text, joint, name, kind, before)
    if joint["element"]:
        return setting.in_element()
    if joint["below"]:
        return setting.below()
    if opening := _OPENING.match(text, joint.end()):
        return setting.in_quotes(opening)
    return setting.after_space() if joint["spaced"] else setting.bare()


class _Setting:
    """A name that may hold a secret. `before` is its line up to it, and `start` its value's."""

    def __init__(
        self, text: str, joint: re.Match[str], name: str, kind: Holds, before: str
    ) -> None:
        self.text = text
        self.joint = joint
        self.name = name
        self.kind = kind
        self.before = before
        self.start = joint.end()

    @property
    def one_word(self) -> bool:
        """Whether the name is one that prose uses, unlike `DB_PASSWORD` or `apiKey`."""
        return self.name.isalpha() and self.name[1:].islower()

    def in_element(self) -> Secret | None:
        tagged = re.search(r"""<(?:\w+:|(?:name|key)>|\w+ (?:name|key)=\\*["'])?$""", self.before)
        value = _ELEMENT.match(self.text, self.start) if tagged else None
        return self._unless_harmless(self.start, value.end()) if value else None

    def in_quotes(self, opening: re.Match[str]) -> Secret | None:
        start = opening.end()
        if not self.joint["closed"] and _NOT_OPENED.match(self.text, start):
            return None
        near = self.text[start : start + _NEAR]
        value = near[: _closing_quote(near, 0, opening, in_json=bool(self.joint["closed"]))]
        if self.joint["argument"]:  # As in define("DB_PASSWORD", "..."), but not a list of fields.
            called = re.search(r"""\(\\*["']$""", self.before)
            marked = self.name.isupper() or "-" in self.name or _UNWORDLIKE.match(value)
            if not (called and marked) or self.kind is not Holds.SECRET or holds(value):
                return None
        elif self.joint["spaced"] and not (self._takes_word() or self._is_sql(value)):
            return None
        if not self._unless_harmless(start, start + len(value)):
            return None
        end = _closing_quote(self.text, start, opening, in_json=bool(self.joint["closed"]))
        return start, end, ""

    def below(self) -> Secret | None:
        """A value on the line after `name:` is alone there, and is not the next setting or code."""
        if self.kind is not Holds.SECRET or self.joint["equals"] or _STATEMENT.search(self.before):
            return None
        if opening := _OPENING.match(self.text, self.start):
            secret = (
                self.in_quotes(opening) if not _CLOSED.match(self.text, opening.end()) else None
            )
            closing = len(opening[1]) + 1
            return secret if secret and not self.text.startswith(":", secret[1] + closing) else None
        value = self._token()
        if _NEXT_SETTING.match(value) or self._is_code(value, tight=False):
            return None
        alone = len(value) > 3 and _ALONE.match(self.text, self.start + len(value))
        return self._whole_token(value) if alone else None

    def after_space(self) -> Secret | None:
        value = self._token()
        if self.joint["verb"]:
            taken = self.kind is Holds.SECRET and bool(_UNWORDLIKE.match(value))
        else:
            taken = self._takes_word() and not re.match(r"-|(?:flag|option|argument)\b|\W*$", value)
            # Help texts show an option's value in capitals: --password PASSWORD.
            taken = taken and not (self.name[0] == "-" and re.fullmatch(r"[A-Z_]+", value))
        return self._whole_token(value) if taken else None

    def bare(self) -> Secret | None:
        text, start, joint = self.text, self.start, self.joint
        tight = joint["equals"] == "=" and not (joint["gap"] or joint["after"])
        if tight and self.before.rstrip().endswith(";"):
            whole = _IN_CONNECTION_STRING.match(text, start)
            if whole and self._unless_harmless(start + (text[start] == "{"), whole.end()):
                return start, whole.end(), ""
        value = self._token()
        if not value or self._is_code(value, tight=tight):
            return None
        if value.isdigit() and (len(value) < 4 or self.kind is not Holds.SECRET):
            return None
        if joint["closed"] and joint["closed"][-1] in "\"'" and not joint["pair"]:
            # In JSON only a number goes without quotes, and its mask must have them.
            if value.isdigit():
                return start, start + len(value), joint["closed"]
            if value[0] in "[{" or _is_variable(value):
                return None
        own_line = joint["pair"] or _LINE_START.fullmatch(self.before)
        if not (tight or self._stands_apart(value, own_line=bool(own_line))):
            return None
        secret = self._whole_token(value)
        if secret and own_line and secret[1] == start + len(value):
            return start, self._end_of_block(self._end_of_phrase(secret[1], tight=tight)), ""
        return secret

    def _token(self) -> str:
        """Return the start of the value, less the punctuation that belongs to what is around it."""
        token = _BARE.match(self.text, self.start, self.start + _NEAR)
        value = token[0] if token else ""
        while value[-1:] in (")", "]", "}", ">") and not set("([{<") & set(value):
            value = value[:-1]
        return value

    def _whole_token(self, value: str) -> Secret | None:
        secret = self._unless_harmless(self.start, self.start + len(value))
        if secret and len(value) > _NEAR - 8 and (whole := _BARE.match(self.text, self.start)):
            return self.start, whole.end(), ""
        return secret

    def _end_of_phrase(self, end: int, *, tight: bool) -> int:
        """A value on a line of its own may have spaces, unless a shell's command follows it."""
        if self.kind is Holds.IF_OPAQUE or not self.text.startswith((" ", ", "), end):
            return end
        if tight and self.name.isupper():
            words = _PLAIN_WORDS.match(self.text, end, end + _NEAR)
            return words.end() if words and not _COMMAND.match(self.text, end) else end
        phrase = _PHRASE.match(self.text, self.start)
        return max(phrase.end(), end) if phrase and self.name[0] != "-" else end

    def _end_of_block(self, end: int) -> int:
        """After YAML's `|` or `>`, a value goes on for as long as its lines are indented alike."""
        if new_line := (self.joint["block"] or "").lstrip("|>+-"):
            while self.text.startswith(new_line, end) and (
                line := _PHRASE.match(self.text, end + len(new_line))
            ):
                end = line.end()
        return end

    def _stands_apart(self, value: str, *, own_line: bool) -> bool:
        """Whether `name: value` is a setting, and not a piece of a sentence or a test's verdict."""
        ends_line = _LINE_END.match(self.text, self.start + len(value))
        if self.name in ("PASS", "Pass") or self.before.endswith("/") or value[0] == "?":
            return False
        if self.name == "passwd" or (self.kind is Holds.PERHAPS and self.one_word):
            return bool((own_line and ends_line) or _UNWORDLIKE.match(value))
        return bool(own_line or ends_line or not self.one_word or re.search(r"\d", value))

    def _is_code(self, value: str, *, tight: bool) -> bool:
        if tight and self.name.isupper():
            return False
        if _CALL.match(self.text, self.start, self.start + _NEAR) or _ATTRIBUTE.fullmatch(value):
            return True
        passed_on = self.text.startswith(_OPERATORS, self.start + len(value))
        indented = self.joint["equals"] and self.joint["gap"] and self.before[-1:] in (" ", "\t")
        return bool(passed_on or indented or self.name.startswith("self.")) and _is_variable(value)

    def _takes_word(self) -> bool:
        """Whether a mere space gives the name its value, as in an option or a Dockerfile."""
        if self.name[0] == "-":
            return self.name[1:2].isalpha() or self.name[2:3].isalpha()
        alone = self.name in ("requirepass", "masterauth", "rootpw", "bindpw")
        netrc = self.name == "password" and self.before.isspace() and self._is_last_word()
        return alone or netrc or bool(_BY_SPACE.search(self.before) and not self.name.istitle())

    def _is_last_word(self) -> bool:
        value = self._token()
        return bool(
            _UNWORDLIKE.match(value) and _LINE_END.match(self.text, self.start + len(value))
        )

    def _is_sql(self, value: str) -> bool:
        said = self.name == "PASSWORD" or re.search(r"(?i)\b(?:user|role|with)\b", self.before)
        return self.kind is Holds.SECRET and bool(
            self.joint["verb"] or _UNWORDLIKE.match(value) or (said and self.name.isalpha())
        )

    def _unless_harmless(self, start: int, end: int) -> Secret | None:
        value = self.text[start:end]
        if is_harmless(value):
            return None
        if self.kind is Holds.IF_OPAQUE and not _OPAQUE.match(value):
            return None
        if self.kind is not Holds.SECRET and (_PATH.match(value) or value[0] in "<["):
            return None
        return start, end, ""


def is_harmless(value: str) -> bool:
    """Whether what stands in a secret's place is a reference, a mask or a word such as `none`."""
    return bool(
        not value or _PLACEHOLDER.match(value) or value.lower().rstrip(".,:") in _NOT_A_VALUE
    )


def _is_variable(value: str) -> bool:
    """Whether a word in code names a secret, where it could also be one."""
    named = holds(value) or value.endswith(("key", "Key", "value")) or len(value) < 3
    return bool(named and re.fullmatch(r"[A-Za-z_]+\d?", value))


def _closing_quote(text: str, start: int, opening: re.Match[str], *, in_json: bool) -> int:
    """Return where a quoted value ends. One that is never closed ends with its line."""
    depth, quote = len(opening[1]), opening[2]
    for mark in _IN_QUOTES.finditer(text, start):
        slashes, character = len(mark[1] or ""), mark[2] or mark[3]
        if character == "\n" and not opening[3]:
            return mark.start()
        if character == "n" and not in_json and slashes % 2 and slashes <= max(depth, 1):
            return mark.start()
        if character != quote:
            continue
        if slashes < depth:  # The string that holds all of this has ended.
            return mark.start()
        # Each escaping doubles the backslashes and adds one. Others are the value's own.
        unescaped = slashes % (2 * depth + 2) == depth
        doubled = quote == "'" and re.match(r"\\*'\w", text[mark.end() : mark.end() + 9])
        if unescaped and not doubled and _CLOSED.match(text, mark.end()):
            return mark.end() - 1 - depth
    return len(text)
