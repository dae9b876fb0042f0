"""Readers of records from outside: our own exports, and other programs' logs.

A reader checks and reshapes. It does no I/O, and leaves the masking of long texts to its caller.
"""

from memcon_async.records.readers._gathered import Gathered
from memcon_async.records.readers._outcomes import Outcomes
from memcon_async.records.readers._records import (
    Checked,
    NoRunError,
    Note,
    Record,
    Run,
    export_record,
    read_record,
    record_fields,
)
from memcon_async.records.readers.formats import is_message

__all__ = [
    "Checked",
    "Gathered",
    "NoRunError",
    "Note",
    "Outcomes",
    "Record",
    "Run",
    "export_record",
    "is_message",
    "read_record",
    "record_fields",
]
