"""The one engine behind the next step, the plan and the rivals: past places vote on this one."""

from ._doubts import doubts
from ._places import Places, Voter, name_mark
from ._poll import Poll, Question

__all__ = ["Places", "Poll", "Question", "Voter", "doubts", "name_mark"]
