"""Lessons as Markdown: written as an Agent Skill, and read from the items of lists."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from memcon_async import Lesson, UsageError
from memcon_async.cli._output import plain

_NAME = re.compile(r"(?=.{1,64}$)[a-z0-9]+(?:-[a-z0-9]+)*")
_OURS = "  generator: memcon\n"
_SKILL = f"""\
---
name: "{{name}}"
description: {{description}}
metadata:
{_OURS}---

# Lessons

These come from earlier work. Keep to those that apply to your task.

"""
# Beside Markdown's own marks: a host runs !`command`, fills in $NAME and attaches @file.
_MARK = re.compile(r"[\\`*<\[&~$@]|(?<![^\W_])_|_(?![^\W_])|^[#>+-]|(?<=^\d)[.)]|(?<=^\d\d)[.)]")
_FRONT_MATTER = re.compile(r"\A\s*---\s+\w[\w-]*:.*?\n---\s", re.DOTALL)
_LISTS = ("bullet_list", "ordered_list")


def write_skill(folder: Path, scope: str, lessons: Sequence[Lesson]) -> Path:
    """Write what strangers are shown of some lessons, and return the file."""
    name, file = folder.absolute().name, folder / "SKILL.md"
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"a skill is named after its folder, and {name!r} is no valid name: "
            "use up to 64 lower-case letters and digits, with single hyphens between them"
        )
    if file.exists() and _OURS not in file.read_text(encoding="utf-8", errors="replace"):
        raise UsageError(f"{file} was not written by memcon: move it, or name another folder")
    label = " ".join(re.findall(r"\w+", scope))[:100]
    description = f"Rules and past mistakes ({label}). Read them before you start on a task."
    head = _SKILL.format(name=name, description=json.dumps(description, ensure_ascii=False))
    folder.mkdir(parents=True, exist_ok=True)
    file.write_text(head + "".join(map(_item, lessons)), encoding="utf-8", newline="\n")
    return file


def _item(lesson: Lesson) -> str:
    text = lesson.shared_text or ""
    if lesson.tool and lesson.tool not in text:
        text = f"With the tool {lesson.tool}: {text}"
    if lesson.agent:
        text = f"For the role {lesson.agent}: {text}"
    escaped = _MARK.sub(r"\\\g<0>", plain(" ".join(text.split())))
    return f"- {escaped}\n"


def read_notes(file: Path) -> list[str]:
    """Return a file's list items, each after the words that it stands under.

    Without its heading "Never", an item "push to main" would say the opposite.
    """
    try:
        text = file.read_text(encoding="utf-8-sig").replace("\N{NO-BREAK SPACE}", " ")
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8: save it as UTF-8") from None
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}") from None
    blocks = SyntaxTreeNode(MarkdownIt().parse(_FRONT_MATTER.sub("", text))).children
    notes, headings, lead = list[str](), dict[str, str](), ""
    for block in blocks:
        if block.type in _LISTS:
            notes += _items(block, [*headings.values(), lead])
        elif block.type == "heading":
            headings = {tag: it for tag, it in headings.items() if tag < block.tag}
            is_title = block is blocks[0] and [it.tag for it in blocks].count("h1") == 1
            headings[block.tag] = "" if is_title and block.tag == "h1" else _text(block)
        if block.type != "html_block":
            lead = _text(block) * (block.type == "paragraph" and _text(block).endswith(":"))
    if not notes:
        raise UsageError(f'{file} holds no list: begin the line of each note with "- "')
    return list(dict.fromkeys(notes))


def _items(items: SyntaxTreeNode, above: list[str]) -> Iterator[str]:
    for item in items.children:
        words = " ".join(_text(it) for it in item.children if it.type not in _LISTS)
        own = re.sub(r"^\[[ xX]\] ", "", words.strip())
        inner = [it for it in item.children if it.type in _LISTS]
        if own and not inner:
            yield ": ".join([*(it.rstrip(":.") for it in above if it), own])
        for nested in inner:
            yield from _items(nested, [*above, own])


def _text(node: SyntaxTreeNode) -> str:
    match node.type:
        case "code_inline" | "fence" | "code_block":
            return f"`{node.content.strip()}`"
        case "softbreak" | "hardbreak":
            return " "
        case "text" | "html_inline" | "html_block":  # What looks like a tag is often <a name>.
            return "" if node.content.startswith("<!--") and node.type != "text" else node.content
    inner = "".join(map(_text, node.children))
    if node.type == "link" and node.attrs["href"] != inner:
        return f"{inner} ({node.attrs['href']})"
    return f"{node.markup}{inner}{node.markup}" if node.markup.startswith("_") else inner
