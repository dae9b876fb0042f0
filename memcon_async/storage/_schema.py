"""The tables, and the steps that bring a store to the current format.

| table | holds |
|---|---|
| `head` | the store's id, its counters, and the time of a deletion that its files may still hold |
| `journal` | every finish, revision, addition, archiving and deletion, in commit order |
| `episodes` | each episode's task, status and expiry |
| `chunks` | the steps and decisions of episodes that are open, expired or abandoned |
| `memories` | runs and insights, condensed and whole |
| `recalls`, `recall_keys` | what adapters added to conversations, and must send again |
| `staged`, `publishing` | an import, until it is published |
| `deletions` | the deletions that still have traces to clear, or backends to reach |
| `followers`, `refused`, `backends` | the backends' copies, their progress and what they lack |
| `snapshots` | the policy and each scope's index, which can be rebuilt from the journal |
| `revisions` | where the latest outcome of each revised episode is |
| `judging` | the runs that the judge has in hand, or is to be given again |
| `totals`, `reflections` | counts |
"""

import uuid

from memcon_async.errors import StoreError
from memcon_async.storage._database import Sql
from memcon_async.storage._upgrade import bury_erased_scopes, keep_lessons_retired, summarise_again

# Step n takes a store from format n to n + 1. A released step never changes.
# `{key}` is the store's type for an integer primary key. Users' text is only ever inside the JSON
# of `spec`, `summary` and `body`, which also gets a NUL past PostgreSQL.
MIGRATIONS = [
    """
    CREATE TABLE head (
        store_id TEXT NOT NULL, seq BIGINT NOT NULL, episode BIGINT NOT NULL, chunk BIGINT NOT NULL
    );
    CREATE TABLE journal (
        seq {key}, at DOUBLE PRECISION NOT NULL, kind TEXT NOT NULL, scope TEXT NOT NULL,
        subject TEXT, data TEXT NOT NULL
    );
    CREATE INDEX journal_by_scope ON journal (scope, seq);
    CREATE TABLE episodes (
        number {key}, id TEXT NOT NULL UNIQUE, nonce TEXT NOT NULL, scope TEXT NOT NULL,
        status TEXT NOT NULL, holdout INTEGER NOT NULL, started_at DOUBLE PRECISION NOT NULL,
        expires_at DOUBLE PRECISION NOT NULL, seq BIGINT, spec TEXT NOT NULL
    );
    CREATE INDEX episodes_by_scope ON episodes (scope, status);
    CREATE INDEX episodes_by_expiry ON episodes (expires_at) WHERE status = 'open';
    CREATE TABLE chunks (
        position {key}, episode BIGINT NOT NULL, token TEXT NOT NULL, body TEXT NOT NULL
    );
    CREATE UNIQUE INDEX chunks_by_episode ON chunks (episode, token);
    CREATE TABLE memories (
        seq {key}, id TEXT NOT NULL UNIQUE, scope TEXT NOT NULL, kind TEXT NOT NULL,
        digest TEXT NOT NULL, created_at DOUBLE PRECISION NOT NULL, archived INTEGER NOT NULL,
        copies BIGINT NOT NULL, summary TEXT NOT NULL, body TEXT NOT NULL
    );
    CREATE INDEX memories_by_digest ON memories (scope, digest);
    CREATE INDEX memories_by_scope ON memories (scope, seq, kind, archived);
    CREATE TABLE staged (
        batch TEXT NOT NULL, n BIGINT NOT NULL, staged_at DOUBLE PRECISION NOT NULL,
        id TEXT NOT NULL, spare_id TEXT, scope TEXT NOT NULL, kind TEXT NOT NULL,
        digest TEXT NOT NULL, created_at DOUBLE PRECISION NOT NULL, archived INTEGER NOT NULL,
        copies BIGINT NOT NULL, summary TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (batch, n)
    );
    CREATE TABLE snapshots (
        scope TEXT NOT NULL, name TEXT NOT NULL, seq BIGINT NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (scope, name)
    );
    CREATE TABLE totals (
        scope TEXT NOT NULL, share DOUBLE PRECISION NOT NULL, holdout INTEGER NOT NULL,
        finished BIGINT NOT NULL, successes BIGINT NOT NULL, recalled_tokens BIGINT NOT NULL,
        input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL,
        PRIMARY KEY (scope, share, holdout)
    );
    CREATE TABLE reflections (scope TEXT PRIMARY KEY, calls BIGINT NOT NULL);
    CREATE TABLE backends (name TEXT PRIMARY KEY)
    """,
    """
    ALTER TABLE episodes ADD COLUMN owner TEXT;
    ALTER TABLE memories ADD COLUMN owner TEXT;
    ALTER TABLE staged ADD COLUMN owner TEXT;
    CREATE INDEX episodes_by_owner ON episodes (scope, owner) WHERE owner IS NOT NULL;
    CREATE INDEX memories_by_owner ON memories (scope, owner, seq) WHERE owner IS NOT NULL;
    CREATE INDEX episodes_in_order ON episodes (scope, number);
    ALTER TABLE memories ADD COLUMN earlier TEXT;
    ALTER TABLE totals ADD COLUMN unrated BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE totals ADD COLUMN judged BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE totals ADD COLUMN compared BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE totals ADD COLUMN agreed BIGINT NOT NULL DEFAULT 0;
    CREATE TABLE revisions (ended {key}, seq BIGINT NOT NULL UNIQUE);
    CREATE INDEX insights_by_scope ON memories (scope, seq) WHERE kind = 'insight';
    CREATE INDEX journal_prunes ON journal (seq) WHERE kind = 'prune';
    CREATE INDEX staged_by_date ON staged (batch, created_at, n);
    CREATE INDEX staged_by_owner ON staged (scope, owner);
    CREATE TABLE publishing (batch TEXT PRIMARY KEY, touched_at DOUBLE PRECISION NOT NULL);
    CREATE TABLE deletions (
        seq {key}, scope TEXT NOT NULL, salt TEXT NOT NULL, names TEXT NOT NULL,
        swept INTEGER NOT NULL
    );
    CREATE TABLE followers (
        backend TEXT NOT NULL, holder TEXT NOT NULL, seq BIGINT NOT NULL,
        seen_at DOUBLE PRECISION NOT NULL, remains TEXT, PRIMARY KEY (backend, holder)
    );
    CREATE TABLE refused (backend TEXT NOT NULL, seq BIGINT NOT NULL, PRIMARY KEY (backend, seq));
    DELETE FROM snapshots
    """,
    """
    ALTER TABLE head ADD COLUMN unscrubbed_at DOUBLE PRECISION;
    CREATE TABLE judging (
        seq {key}, tries INTEGER NOT NULL, due_at DOUBLE PRECISION NOT NULL,
        failed_at DOUBLE PRECISION
    );
    CREATE TABLE recalls (
        id TEXT PRIMARY KEY, at DOUBLE PRECISION NOT NULL, facts TEXT NOT NULL, text TEXT
    );
    CREATE TABLE recall_keys (name TEXT NOT NULL, recall TEXT NOT NULL, PRIMARY KEY (name, recall));
    CREATE INDEX keys_by_recall ON recall_keys (recall);
    DELETE FROM snapshots
    """,
]


def check_format(found: int, store: str) -> None:
    if found > len(MIGRATIONS):
        raise StoreError(
            f"{store} has format {found}, newer than the {len(MIGRATIONS)} that this release "
            "reads: upgrade memcon-async"
        )


def migrate(sql: Sql, found: int, *, key: str) -> None:
    """Take a store from format `found` (0 if it is new) to the current one."""
    for step in MIGRATIONS[found:]:
        for statement in step.format(key=key).split(";"):
            sql.run(statement)
    if found in (1, 2):
        summarise_again(sql, found)
        keep_lessons_retired(sql)
    if found == 1:
        bury_erased_scopes(sql)
    if not found:
        sql.run("INSERT INTO head VALUES (?, 0, 0, 0, NULL)", uuid.uuid4().hex)
