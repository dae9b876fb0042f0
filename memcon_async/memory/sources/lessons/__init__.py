"""Lessons: what people said, and what was mined from corrections and from outcomes."""

from ._delivery import Lessons
from ._mining import Draft, matters

__all__ = ["Draft", "Lessons", "matters"]
