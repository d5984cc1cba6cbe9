import subprocess
import sys

from longrein.store.database import open_database

CUT_SHORT = """
import os, sqlite3, sys
store = sqlite3.connect(sys.argv[1], isolation_level=None)
store.executescript("PRAGMA cache_size = 1; BEGIN; CREATE TABLE t AS SELECT zeroblob(1000000)")
os._exit(0)
"""


def test_a_first_start_that_was_killed_in_its_first_commit_does_not_bar_the_next(tmp_path):
    store = tmp_path / "longrein.db"
    subprocess.run([sys.executable, "-c", CUT_SHORT, store], check=True)
    assert store.stat().st_size and (tmp_path / "longrein.db-journal").exists()
    with open_database(store) as database:
        assert database.rows("SELECT count(*) FROM turns") == [(0,)]
