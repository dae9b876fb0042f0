"""Backends, agent frameworks and telemetry for memcon_async, each behind its own extra."""
