import pytest

from memcon_adapters.testing import BackendContract
from memcon_async import BuiltinBackend


class TestBuiltin(BackendContract):
    @pytest.fixture
    def make_backend(self):
        return BuiltinBackend
