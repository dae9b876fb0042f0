"""Readers of records from outside: our own exports, and other programs' logs.

A reader checks and reshapes. It does no I/O, and leaves the masking of long texts to its caller.
"""

from memcon_async.records.readers._conversation import Call, Media, Result, Said
from memcon_async.records.readers._gathered import Gathered
from memcon_async.records.readers._outcomes import Outcomes
from memcon_async.records.readers._records import (
    Checked,
    NoRunError,
    Note,
    Record,
    Run,
    export_record,
    export_removed,
    read_record,
    record_fields,
)
from memcon_async.records.readers.formats import is_message, read_parts
from memcon_async.records.readers.formats._content import result_text

__all__ = [
    "Call",
    "Checked",
    "Gathered",
    "Media",
    "NoRunError",
    "Note",
    "Outcomes",
    "Record",
    "Result",
    "Run",
    "Said",
    "export_record",
    "export_removed",
    "is_message",
    "read_parts",
    "read_record",
    "record_fields",
    "result_text",
]
