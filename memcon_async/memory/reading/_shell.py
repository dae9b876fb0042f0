"""Commands run through a shell tool. The program, not the tool, says what a step does."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import Any

from memcon_async.records import tool_action

from ..text import clip, is_plain, lists, parts, pieces
from . import _calls
from ._act import LONGEST_REPLY, LONGEST_TEXT, MOST_THINGS, Act
from ._replies import is_error

_KEYS = ("command", "cmd", "commands")
_WRITING_FLAG = re.compile(r"-[a-zA-Z]*i|--in-place|-delete|-exec|-fprint")
_HEREDOC = re.compile(
    r"""<<-?\s*["'\\]?([^\s"';|&<>]+)["']?(?:[^\n]*<<.*|([^\n]*)\n.*?(?:^\t*\1$|\Z))""", re.S | re.M
)
_DATA = re.compile(r"(?s)(?<==)\([^)]*+\)?|\bcase\s+\S+\s+in\b.*?(?:\besac\b|\Z)")
"""An array's items and a `case`'s patterns start lines as programs do."""
_TOKEN = re.compile(
    r"""(?sx) \#[^\n]* | && | \|\|? | [;\n] | \d?>>?&?\d? | <+
    | (?: "(?:[^"\\]|\\.)*+"? | '[^']*+'? | \$\([^)]*+\)? | `[^`]*+`? | \\. | [^\s;|&<>"'\\] )++"""
)
_SEPARATORS = ("&&", "||", "|", ";", "\n")
_NAME = re.compile(r"[a-z][a-z+-]{0,24}[\d.]{0,4}")
_FLAG = re.compile(r"--[a-z][a-z-]{0,40}(?![^=])|-[A-Za-z]{1,3}$|-\d{1,3}$|--?$")
_INSTALLED = ("/bin/", "/sbin/", "/usr/", ".venv/", "venv/", "./node_modules/", "node_modules/")
_SCRIPT = re.compile(r"([a-z_-]+)\.(?:py|sh|js|ts|rb)")
_FAILED = re.compile(
    r"(?i)[\w./-]+: .*(?:not found|no such file|permission denied|no module named)"
)
_EXIT_CODE = re.compile(
    r"(?i)[\W_]{0,3}(?:returncode|(?:process )?exit(?:ed with)?[ _]?(?:code|status))\W{1,4}(\d)"
)
_CRASHED = re.compile(r"(?m)^(?:Traceback \(|(?:\w*Error|error|fatal|ERROR): |npm ERR!)")
_LONGEST_COMMAND = 4000


def parse(action: str) -> Act | None:
    call = _calls.split(action)
    found = call and _command(*call)
    if not (call and found):
        return None
    key, command = found
    commands = list(_commands(command))
    shown = [_shown(words) for words, _ in commands]
    main = next((words for words in shown if words and words[0] not in ("cd", "export")), None)
    if main is None:
        return None
    joined = "".join(
        f"{' '.join(words)} {joint} " for words, (_, joint) in zip(shown, commands, strict=True)
    )
    template = tool_action(call[0], {key: clip(joined.rstrip("; "), LONGEST_TEXT)})
    values = [word.strip("\"'") for words, _ in commands for word in words[1:]]
    things = [v for v in values if 2 < len(v) <= LONGEST_TEXT and v[0] != "-"][:MOST_THINGS]
    reads = all(_reads(words) for words, _ in commands)
    return Act(
        "shell",
        verb=main[0],
        operation=_operation(main, reads=reads),
        template=template,
        things=tuple(dict.fromkeys(things)),
        verb_words=frozenset(pieces(main[0])),
        object_words=frozenset(pieces(" ".join(thing for thing in things if " " not in thing))),
        reads=reads,
        tool=call[0],
        subjects=tuple(_calls.files(things)),
    )


def _operation(shown: list[str], *, reads: bool) -> str:
    """A program with its sub-commands. One that usually reads is another when it writes."""
    named = takewhile(lambda word: word == "-m" or word[0].isalpha(), shown[1:])
    writes = shown[0] in lists.READING_PROGRAMS and not reads
    return " ".join([shown[0], *named]) + " >" * writes


def refuses(act: Act, reply: str) -> bool:
    """What a reader such as `cat` prints is a file's text, whatever errors it speaks of."""
    if code := _EXIT_CODE.match(reply):
        return code[1] != "0"
    if _FAILED.match(reply[:300]):
        return True
    return not act.reads and (is_error(reply) or bool(_CRASHED.search(reply[:LONGEST_REPLY])))


def command_in(action: str) -> str:
    """The command of a shell action, or of its template."""
    call = _calls.split(action)
    return ((call and _command(*call)) or ("", ""))[1]


def _command(tool: str, given: dict[str, Any]) -> tuple[str, str] | None:
    """The argument that holds a shell tool's command, and that command."""
    key = next((key for key in (*_KEYS, "") if given.get(key)), None)
    words = parts(tool)
    # `run_python` and `run_query` take a command too, whose first word is no program.
    runs = bool(words) and (lists.SHELLS | lists.RUNNERS).issuperset(words[-2:] if key else words)
    if key is None or not (runs or (key and not lists.SHELLS.isdisjoint(words))):
        return None
    command = given[key]
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        wrapped = len(command) == 3 and command[1] in ("-c", "-lc")
        joint = "\n" if key == "commands" else " "
        quoted = (repr(word) if joint == " " and " " in word else word for word in command)
        command = command[2] if wrapped else joint.join(quoted)
    return (key or "command", command) if isinstance(command, str) else None


def _commands(command: str) -> Iterator[tuple[list[str], str]]:
    """Each simple command's words, with the operator after it. Here-documents lose their text."""
    words: list[str] = []
    code = _DATA.sub("", _HEREDOC.sub(r"<< text\2", command[:_LONGEST_COMMAND]))
    for token in [*_TOKEN.findall(code), ";"]:
        if token in _SEPARATORS:
            if words:
                yield words, ";" if token == "\n" else token
            words = []
        elif token[0] != "#" and token != "\\\n":
            assigns = re.match(r"\w+=", token) is not None
            if words or not (assigns or token in lists.WRAPPERS):
                words.append(token)


def _shown(words: list[str]) -> list[str]:
    """The program, its sub-commands and its flags, with a placeholder for all else."""
    shown = [_program(words[0]) or "[program]"]
    for before, word in pairwise(words):
        if flag := _FLAG.match(word):
            part = flag[0] + "=[value]" * ("=" in word)
        elif word[0] == "-":
            part = word if word[1:].islower() and is_plain(word[1:]) else "-[option]"
        elif re.fullmatch(r"\d?>>?&?\d?|<+|\.", word) or _is_subcommand(word, before, shown):
            part = word
        elif shown[0].startswith(("python", "node", "bash", "sh")) and len(shown) == 1:
            part = _program(word) if _SCRIPT.fullmatch(word.rpartition("/")[2]) else ""
            part = part or "[script]"
        else:
            path = word[0] not in "\"'" and ("/" in word or "." in word)
            part = "[path]" if path else "[value]"
        if part != shown[-1]:
            shown.append(part)
    return shown


def _is_subcommand(word: str, before: str, shown: list[str]) -> bool:
    if not _NAME.fullmatch(word):
        return False
    if before == "-m" and shown[0].startswith("python"):
        return True
    leading = len(shown) < 4 and not any(part[0] in "[-" for part in shown[1:])
    return leading and (shown[-1] in lists.WITH_SUBCOMMANDS or is_plain(word))


def _program(word: str) -> str:
    """A program's name. A script is named by its author, perhaps after a person."""
    name = word.rpartition("/")[2]
    script = _SCRIPT.fullmatch(name)
    if "/" in word and word[0] != "/" and all(is_plain(it) or it == "bin" for it in parts(word)):
        return word  # A project's `bin/test` is not the shell's `test`.
    if _NAME.fullmatch(name) and (name == word or word.startswith(_INSTALLED) or is_plain(name)):
        return name
    return name if script and all(map(is_plain, parts(script[1]))) else ""


def _reads(words: list[str]) -> bool:
    program, *rest = words
    for word, target in zip(rest, [*rest[1:], ""], strict=False):
        redirects = re.fullmatch(r"\d?>>?", word) and target != "/dev/null"
        edits = program in ("sed", "find") and _WRITING_FLAG.match(word)
        if redirects or edits or "$(" in word or "`" in word:
            return False
    return program in lists.READING_PROGRAMS or (
        program == "git" and not lists.READING_GIT.isdisjoint(rest[:1])
    )
