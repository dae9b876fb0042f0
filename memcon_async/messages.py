"""The one model of a message, for adapters. `memcon import` reads logs with the same code."""

from memcon_async.records.readers import Call, Media, Result, Said, read_parts, result_text

__all__ = ["Call", "Media", "Result", "Said", "read_parts", "result_text"]
