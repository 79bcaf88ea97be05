"""Debian's Redmine, PostgreSQL and MariaDB, on loopback."""

import gzip
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from tests.helpers import FIXTURES

REDMINE = Path("/usr/share/redmine")
ADMIN_KEY, REPORTER_KEY = "a" * 40, "b" * 40


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(is_ready, process, log):
    deadline = time.monotonic() + 120
    while not is_ready():
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.05)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def read_lab_database(state):
    """Return the SQLite file of the lab tracker, `before` or `after` a month of changes."""
    return gzip.decompress((FIXTURES / f"lab/{state}/redmine.sqlite3.gz").read_bytes())


@contextmanager
def run_server(command, is_ready, log, **options):
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **options) as process,
    ):
        try:
            wait_until(is_ready, process, log)
            yield
        finally:
            process.terminate()


@contextmanager
def real_redmine(state, port):
    """Run Redmine on a copy of the lab's database, and yield that file's path."""
    if not REDMINE.exists():
        pytest.skip("Debian's packages redmine and redmine-sqlite are not installed")
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory)
        for subdirectory in ("config", "files", "log", "public/plugin_assets", "tmp"):
            (home / subdirectory).mkdir(parents=True)
        database = home / "lab.sqlite3"
        database.write_bytes(read_lab_database(state))
        (home / "config/database.yml").write_text(
            f"production: {{adapter: sqlite3, database: {database}, pool: 16, timeout: 9000}}"
        )
        (home / "config/secret_key.txt").write_text(secrets.token_hex(64))
        # Debian appends the instance name to a directory that is four levels deep.
        settings = {
            "REDMINE_INSTANCE": "../" * 4 + directory.lstrip("/"),
            "RAILS_ENV": "production",
            "TZ": "UTC",
            "LANG": "C.UTF-8",
        }
        command = [
            "rackup",
            "--quiet",
            "--require=webrick",
            "--server=webrick",
            "--env=production",
            "--host=127.0.0.1",
            f"--port={port}",
        ]
        with run_server(
            command,
            partial(is_listening, port),
            home / "server.log",
            cwd=REDMINE,
            env=os.environ | settings,
        ):
            yield database


@contextmanager
def run_postgres():
    """Run PostgreSQL, and yield a connection string."""
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        pytest.skip("Debian's package postgresql is not installed")
    # PostgreSQL refuses to run as root.
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o777)
        subprocess.run(
            [
                initdb,
                "-D",
                f"{directory}/data",
                "-U",
                "lab",
                "-A",
                "trust",
                "-E",
                "UTF8",
                "--no-sync",
            ],
            user=user,
            cwd=directory,
            check=True,
            capture_output=True,
        )
        command = [
            initdb.with_name("postgres"),
            "-D",
            f"{directory}/data",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-k",
            directory,
        ]
        probe = [initdb.with_name("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port)]

        def is_ready():
            return subprocess.run(probe, check=False).returncode == 0

        with run_server(command, is_ready, Path(directory, "server.log"), user=user, cwd=directory):
            yield f"host=127.0.0.1 port={port} user=lab dbname=postgres"


@contextmanager
def run_mariadb():
    """Run MariaDB without authentication, and yield its port."""
    server = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    if server is None or shutil.which("mariadb") is None:
        pytest.skip("Debian's packages mariadb-server and mariadb-client are not installed")
    port = free_port()
    with tempfile.TemporaryDirectory() as directory:
        settings = [
            "--no-defaults",
            f"--datadir={directory}/data",
            *["--user=root"] * (os.geteuid() == 0),
        ]
        subprocess.run(["mariadb-install-db", *settings], check=True, capture_output=True)
        command = [
            server,
            *settings,
            "--bind-address=127.0.0.1",
            f"--port={port}",
            f"--socket={directory}/socket",
            "--skip-grant-tables",
            "--character-set-server=utf8mb4",
        ]
        with run_server(command, partial(is_listening, port), Path(directory, "server.log")):
            yield port
