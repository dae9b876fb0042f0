"""What in a user's message is their own, and whether it asks for something new."""

import re

REJECTED = "User rejected the tool call."
"""How the result of such a call begins. The user's reason follows, if they gave one."""

_GREETING = re.compile(
    r"(?i)\W{0,4}(?:hi|hello|hey|hola|hallo|bonjour|你好|您好|こんにちは"
    r"|good (?:morning|afternoon|evening))(?: there)?\W{0,8}"
)
# Harnesses name their tags in several words, as in <environment_context>. HTML does not.
_ANY_HARNESS = r"(?!pasted|user_(?:query|request|message))[a-z]+[-_][\w-]+"
_INJECTED = (
    r"(?s)(?:\s*(?:<({tags})(?: [^<>]*)?>.*?</\1>(?=[ \t]*(?:[\r\n<]|\Z))"
    r"|# \w+\.md instructions\b.*?</INSTRUCTIONS>))*+"
)
_PLEASANTRIES = re.compile(
    r"(?i)(?:\W*(?:thanks|thank you|ok|okay|great|good|nice|perfect|cool|hmm+|please|lgtm)\b)*+\W*"
)
_REPLY = re.compile(
    r"(?i)(?:y|yes|yeah|yep|sure|go ahead|go on|do it|continue|proceed|(?:looks|sounds) good"
    r"|n|no|nope|not|don.?t|do not|never|always|wrong|stop|wait|actually|but|undo|revert|use"
    r"|try|that|it|you|this (?:is|was|does)\w*|sí|oui|non|ja|nein|não|да|нет"
    r"|why (?:did|\S+ you)|we (?:use|never|always|only|don.?t|do not))\b"
    r"|不|いいえ|違|はい|\d+\W*$|(?:\S+ ){0,4}still\b"
    r"|(?s:.*?)\b(?:instead|I (?:said|meant|told|asked)"
    r"|should(?:n.t| not)? have|(?:is|was) wrong)\b"
    r"|[^,]{0,60}, not \S+(?: \S+){0,2}$"
)
_OFFER = re.compile(r"(?i)\b(?:shall I|should I|want me|like me|anything else|next)\b(?!.*\bor\b)")
_WORDS_READ = 300


def is_greeting(text: str) -> bool:
    return _GREETING.fullmatch(text) is not None


def own_words(text: str, tags: str = _ANY_HARNESS) -> str:
    """Return a user's message less a harness's blocks around it. `tags` matches their names."""
    injected = re.match(_INJECTED.format(tags=tags), text)
    return text[injected.end() if injected else 0 :].partition("\n<system-reminder>")[0].strip()


def is_follow_up(text: str, reply: str) -> bool:
    """Whether the user answers, thanks or corrects the agent, whose last words were `reply`."""
    opening = _PLEASANTRIES.sub("", text[:_WORDS_READ].replace("[image]", ""), count=1)
    if not opening or _REPLY.match(opening):
        return True
    # An offer is taken with a yes. Any other question is answered in any words.
    last = re.split(r"[.!]\s|\n", reply[-_WORDS_READ:].rstrip("* \n"))[-1]
    return last.endswith(("?", "\uff1f")) and not _OFFER.search(last)
