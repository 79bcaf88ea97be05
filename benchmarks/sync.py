"""Sync beside python-redmine on Debian's Redmine, and its memory as issues grow.

python -m benchmarks.sync
"""

import tempfile
import time
from bisect import bisect_left

from redminelib import Redmine

from benchmarks.table import apart, peak_megabytes
from eventlog import redmine
from tests.fake_redmine import KEY, serving
from tests.helpers import issue, journal, move
from tests.servers import ADMIN_KEY, free_port, real_redmine


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def beside_python_redmine():
    port = free_port()
    url = f"http://127.0.0.1:{port}"

    def theirs():
        issues = Redmine(url, key=ADMIN_KEY).issue.all()
        return {(each.id, entry.id) for each in issues for entry in each.journals}

    def ours(folder):
        journals = redmine.sync(url, folder, api_key=ADMIN_KEY, progress=False)["journals"]
        return {*journals.select("journalized_id", "id").collect().rows()}

    with real_redmine("before", port), tempfile.TemporaryDirectory() as folder:
        ours(f"{folder}/warming-the-server")
        expected, peer = timed(theirs)
        print(f"python-redmine    {peer:6.1f} s")
        for name in ("first load", "nothing changed"):
            found, seconds = timed(lambda: ours(f"{folder}/store"))
            assert found == expected
            print(f"{name:<18}{seconds:6.1f} s  {peer / seconds:4.1f}x")


def load(url):
    with tempfile.TemporaryDirectory() as folder:
        tables, seconds = timed(lambda: redmine.sync(url, folder, api_key=KEY, progress=False))
        return len(tables.changes.added), seconds, peak_megabytes()


def memory(count):
    def history(n):
        return (journal(7 * n + k, 2, move(1, 2), notes=f"note {n} " * 20) for k in range(7))

    with serving(issue(n, *history(n)) for n in range(1, count + 1)) as server:
        ids = sorted(server.issues)

        # The fake's own paging scans every issue for each page.
        def page(query):
            start = bisect_left(ids, int(query["issue_id"][2:]))
            rows = [server.issues[n] | {"journals": None} for n in ids[start : start + 100]]
            return {"issues": rows, "total_count": count - start}

        server.page = page
        print("{:>9,} issues  {:6.1f} s  {:5.0f} MB".format(*apart(load, server.url)))


if __name__ == "__main__":
    beside_python_redmine()
    for count in (10_000, 100_000):
        memory(count)
