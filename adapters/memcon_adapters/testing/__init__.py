"""The tests that every backend passes, for the authors of others to run."""

from memcon_async import MissingExtraError

try:
    import pytest
    import pytest_asyncio  # noqa: F401
except ImportError as error:
    raise MissingExtraError("BackendContract", "testing") from error

pytest.register_assert_rewrite("memcon_adapters.testing._contract")

from memcon_adapters.testing._contract import BackendContract  # noqa: E402

__all__ = ["BackendContract"]
