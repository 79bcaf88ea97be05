"""A fake Redmine on loopback, with fault injection."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.helpers import STATUSES

KEY, OTHER_KEY = "k" * 40, "o" * 40


class FakeRedmine(ThreadingHTTPServer):
    """`fault(path, query)` may return (status, headers, body), "disconnect" or "truncate"."""

    daemon_threads = True

    def __init__(self, issues, port=0):
        super().__init__(("127.0.0.1", port), RequestHandler)
        self.issues = {issue["id"]: issue for issue in issues}
        self.url = f"http://127.0.0.1:{self.server_port}/tracker"
        self.users = {KEY: 1, OTHER_KEY: 2}
        self.max_page_size, self.ignored_parameters, self.requests = 100, set(), []
        self.lookup_responses, self.parses_id_filter_as_list = {}, False
        self.date = None
        self.fault = lambda path, query: None

    def handle_error(self, request, client_address):
        """Ignore the broken pipes of killed clients."""

    def list_fetched_ids(self):
        return [int(path[7:-5]) for path, _, _ in self.requests if path.startswith("issues/")]

    def build_response(self, path, query, key):
        if path == "users/current.json":
            return (
                (200, {"user": {"id": self.users[key], "api_key": key}})
                if key in self.users
                else (401, None)
            )
        if path in self.lookup_responses:
            return 200, self.lookup_responses[path]
        if path == "issue_statuses.json":
            return 200, {"issue_statuses": STATUSES}
        if path == "trackers.json":
            return 200, {"trackers": [{"id": 1, "name": "Bug"}, {"id": 2, "name": "Feature"}]}
        if path == "issues.json":
            return 200, self.page(
                {
                    name: value
                    for name, value in query.items()
                    if name not in self.ignored_parameters
                }
            )
        issue = path.startswith("issues/") and self.issues.get(int(path[7:-5]))
        return (200, {"issue": issue}) if issue else (404, None)

    def page(self, query):
        min_id, since = int(query.get("issue_id", ">=0")[2:]), query.get("updated_on", ">=")[2:]
        ids = [
            issue_id
            for issue_id in sorted(self.issues, reverse=query.get("sort") != "id")
            if issue_id >= min_id
        ]
        if self.parses_id_filter_as_list and "issue_id" in query:
            ids = [issue_id for issue_id in ids if issue_id == min_id]
        if since:
            ids = [issue_id for issue_id in ids if self.issues[issue_id]["updated_on"] >= since]
        if query.get("status_id") != "*":
            ids = [issue_id for issue_id in ids if self.issues[issue_id]["status"]["id"] < 5]
        if "tracker_id" in query:
            ids = [
                issue_id
                for issue_id in ids
                if str(self.issues[issue_id]["tracker"]["id"]) in query["tracker_id"].split("|")
            ]
        page_issues = [
            self.issues[issue_id]
            for issue_id in ids[: min(int(query.get("limit", 25)), self.max_page_size)]
        ]
        return {
            "issues": [
                {name: issue[name] for name in issue if name != "journals"} for issue in page_issues
            ],
            "total_count": len(ids),
        }


class RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def date_time_string(self, timestamp=None):
        return self.server.date or super().date_time_string(timestamp)

    def do_GET(self):
        url = urlsplit(self.path)
        path, query = url.path.removeprefix("/tracker/"), dict(parse_qsl(url.query))
        self.server.requests.append((path, query, dict(self.headers)))
        fault = self.server.fault(path, query)
        status, document = self.server.build_response(
            path, query, self.headers.get("X-Redmine-API-Key")
        )
        body = b"" if document is None else json.dumps(document).encode()
        headers = {
            "ETag": f'W/"{hash(body)}"',
            "Cache-Control": "max-age=0, private, must-revalidate",
        }
        if isinstance(fault, tuple):
            status, headers, body = fault
        elif self.headers.get("If-None-Match") == headers["ETag"]:
            status, body = 304, b""
        self.close_connection = fault in ("disconnect", "truncate")
        if fault != "disconnect":
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(body[: len(body) // 2] if fault == "truncate" else body)


@contextmanager
def serving(issues, port=0):
    """Run a `FakeRedmine` with these issues for the duration of the block."""
    with FakeRedmine(issues, port) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
