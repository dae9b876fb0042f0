"""A throwaway PostgreSQL server on loopback, and the fixtures that hand out stores."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

PASSWORD = "fake-pw-for-tests"


def programs():
    """Return the folder of the server's programs: the one on PATH, or Debian's newest."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    found = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((p.parent for p in found), key=lambda p: float(p.parent.name), default=None)


class Server:
    def __init__(self, folder):
        self.folder = folder
        self._programs = programs()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.user = {}
        if os.geteuid() == 0:  # The server refuses to run as root.
            self.user = {"user": "nobody", "group": 65534, "extra_groups": []}
            shutil.chown(folder, "nobody")

    def create(self, *, fsync):
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        options = "-D data -U memcon -A scram-sha-256 --pwfile password -E UTF8 --locale C -N"
        self._run("initdb", *options.split())
        with (self.folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write(
                f"port = {self.port}\nlisten_addresses = '127.0.0.1'\n"
                f"unix_socket_directories = ''\nfsync = {fsync}\n"
            )

    def start(self):
        self._run("pg_ctl", "-D", "data", "-l", "log", "-w", "start")

    def stop(self, mode="fast"):
        """With `immediate`, the server ends as in a crash."""
        self._run("pg_ctl", "-D", "data", "-m", mode, "-w", "stop")

    def url(self, schema=None, *, port=None, database="postgres"):
        """Return the URL of a store, by default one that no one has used."""
        schema = schema or f"s{uuid.uuid4().hex}"
        place = f"127.0.0.1:{port or self.port}/{database}"
        return f"postgresql://memcon:{PASSWORD}@{place}?schema={schema}"

    def sql(self, statement, *values, database="postgres"):
        import psycopg

        url = self.url(database=database).partition("?")[0]
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        done = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, check=False, **self.user
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")


@contextmanager
def running_server(*, fsync=True):
    # Not under pytest's folder, which no other user may enter.
    with tempfile.TemporaryDirectory(prefix="memcon-pg-") as folder:
        server = Server(Path(folder))
        server.create(fsync=fsync)
        server.start()
        try:
            yield server
        finally:
            with suppress(RuntimeError):  # A test that failed may have left it stopped.
                server.stop("immediate")


@pytest.fixture(scope="session")
def postgres(need):
    """A server for this test process. A test that stops it must start it again."""
    need(programs(), "PostgreSQL is absent: put the folder of its initdb on PATH")
    with running_server(fsync=False) as server:  # Only a power cut would tell the difference.
        yield server


@pytest.fixture(scope="session")
def with_pgvector(postgres, need):
    """The same server, if it has the extension."""
    offered = postgres.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'")
    need(offered, "this PostgreSQL has no pgvector")
    return postgres


@pytest.fixture
def pgbouncer(postgres, need):
    """The port of a pool in transaction mode, all of whose clients share one connection."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    need(program, "PgBouncer is absent: put it on PATH")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (postgres.folder / "users").write_text(f'"memcon" "{PASSWORD}"\n')
    (postgres.folder / "pool.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\n"
        f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\n"
        "pool_mode = transaction\ndefault_pool_size = 1\n"
        "log_connections = 0\nlog_disconnections = 0\n"
    )
    for name in ("users", "pool.ini"):
        (postgres.folder / name).chmod(0o644)
    options = {"cwd": postgres.folder, "stderr": subprocess.PIPE, "text": True, **postgres.user}
    with subprocess.Popen([program, "pool.ini"], **options) as pool:
        try:
            assert any("process up" in line for line in pool.stderr)
            yield port
        finally:
            pool.kill()


@pytest.fixture
def postgres_url(postgres):
    return postgres.url()


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """The address of a new store, of each kind in turn."""
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    return request.getfixturevalue("postgres_url")
