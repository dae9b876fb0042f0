"""Measures recall on recorded conversations, with no model.

A log is split in two by task. One half is imported, the other half's successes are replayed with a
recall before each turn of the model, and then the halves swap. That shows whether a recall is false
or unsafe. It cannot show that a recall helps, since the recorded agents had no memory.
"""

from ._replay import Band, Figures, Replay, Sample, Share, replay
from ._runs import Run, read_runs

__all__ = ["Band", "Figures", "Replay", "Run", "Sample", "Share", "read_runs", "replay"]
