"""The journal and the rows that it points to.

Each operation is a plain function of a connection, in SQL that both stores accept. A database runs
it on its own thread, where no cancellation can stop a transaction halfway.
"""

from memcon_async.storage import _deletion as deletion
from memcon_async.storage import _episodes as episodes
from memcon_async.storage import _followers as followers
from memcon_async.storage import _journal as journal
from memcon_async.storage import _judging as judging
from memcon_async.storage import _lessons as lessons
from memcon_async.storage import _memories as memories
from memcon_async.storage import _recalls as recalls
from memcon_async.storage import _retiring as retiring
from memcon_async.storage import _snapshot_parts as snapshot_parts
from memcon_async.storage import _staging as staging
from memcon_async.storage import _steering as steering
from memcon_async.storage import _traces as traces
from memcon_async.storage._copy import copy_store
from memcon_async.storage._database import (
    LOCK_WAIT_S,
    Database,
    Sql,
    StoreFullError,
    StoreLockedError,
)
from memcon_async.storage._deletion import Selection
from memcon_async.storage._journal import Transaction
from memcon_async.storage._memories import Person
from memcon_async.storage._open import open_database, postgres_connection

__all__ = [
    "LOCK_WAIT_S",
    "Database",
    "Person",
    "Selection",
    "Sql",
    "StoreFullError",
    "StoreLockedError",
    "Transaction",
    "copy_store",
    "deletion",
    "episodes",
    "followers",
    "journal",
    "judging",
    "lessons",
    "memories",
    "open_database",
    "postgres_connection",
    "recalls",
    "retiring",
    "snapshot_parts",
    "staging",
    "steering",
    "traces",
]
