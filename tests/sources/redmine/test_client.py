"""HTTP faults, retries, redirects and credentials."""

import ssl
import threading
import traceback

import pytest
import trustme

import eventlog as el
from eventlog.sources.redmine import client
from tests.fake_redmine import KEY, serving
from tests.helpers import issue
from tests.sources.redmine.sync_helpers import list_events, list_expected_events, make_fault


@pytest.mark.parametrize("path", ["issues.json", "issues/7.json", "trackers.json"])
@pytest.mark.parametrize(
    "fault", [(429, {}, b""), (503, {}, b"<html>"), "disconnect", "truncate", (200, {}, b'{"iss')]
)
def test_transient_errors_are_retried_with_backoff(server, sync, waits, path, fault):
    server.issues = {7: server.issues[7]}
    server.fault = make_fault(path, fault, count=2)
    assert list_events(sync()) == list_expected_events(server)
    assert waits == [0, 1]


def test_retry_after_is_honoured_within_a_limit(server, sync, waits):
    server.fault = make_fault("issues.json", (429, {"Retry-After": "7"}, b""))
    sync(trackers=1)
    assert waits == [7]
    server.fault = make_fault("issues.json", (429, {"Retry-After": "86400"}, b""))
    with pytest.raises(el.SyncError, match="wait of 86400 s"):
        sync(trackers=1)


def test_closing_the_client_ends_a_wait():
    http_client = client.HttpClient("http://127.0.0.1", {}, timeout=1, retries=0)
    http_client.close()
    with pytest.raises(el.SyncError, match="closed during a wait"):
        http_client.wait(300)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((200, {}, b"<!DOCTYPE html><title>Sign in</title>"), "login page"),
        ((200, {}, b'{"issues": [{"name": 1}]}'), "At 'issues.0.id'"),
        ((200, {}, b" " * 200_000), "over the limit"),
        ((422, {}, b'{"errors": ["%b"]}' % KEY.encode()), "HTTP 422"),
        ((302, {"Location": "/tracker/issues.json"}, b""), "redirects in a row"),
    ],
)
def test_unexpected_response_error_omits_key(server, sync, monkeypatch, fault, message):
    monkeypatch.setattr(client, "MAX_RESPONSE_BYTES", 100_000)
    server.fault = make_fault("issues.json", fault, count=99)
    with pytest.raises(el.SyncError, match=message) as error:
        sync()
    assert KEY not in "".join(traceback.format_exception(error.value))


def test_slow_server_times_out(server, sync):
    is_finished = threading.Event()
    server.fault = lambda *_: is_finished.wait(30) and None
    with pytest.raises(el.SyncError, match="timeout"):
        sync(timeout=0.02, retries=0)
    is_finished.set()


@pytest.mark.parametrize("path", ["issues.json", "trackers.json"])
def test_cross_origin_redirect_is_not_followed(server, sync, path):
    with serving([]) as other:
        server.fault = make_fault(path, (302, {"Location": f"{other.url}/{path}"}, b""))
        with pytest.raises(el.SyncError, match="not followed"):
            sync()
        assert other.requests == []


@pytest.mark.parametrize("path", ["issues.json", "trackers.json"])
def test_same_origin_redirect_is_followed_without_netrc_login(
    server, sync, path, tmp_path_factory, monkeypatch
):
    netrc = tmp_path_factory.mktemp("home") / "netrc"
    netrc.write_text("machine 127.0.0.1 login someone password secret")
    monkeypatch.setenv("NETRC", str(netrc))
    location = f"/tracker/{path}?status_id=*&sort=id"
    server.fault = make_fault(path, (302, {"Location": location}, b""))
    assert list_events(sync()) == list_expected_events(server)
    headers = [request_headers for *_, request_headers in server.requests]
    assert {
        (request.get("X-Redmine-API-Key"), request.get("Authorization")) for request in headers
    } == {(KEY, None)}


def test_argument_errors_omit_key(server, sync):
    for options in ({"url": f"{server.url}?key={KEY}"}, {"api_key": f"{KEY}\nx"}):
        with pytest.raises(el.DeclarationError) as error:
            sync(**options)
        assert KEY not in str(error.value)


def test_failed_handshake_is_retried_and_untrusted_certificate_is_not(
    server, sync, tmp_path_factory, monkeypatch
):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    pending_disconnects, accepted = [True], []

    def accept_tls():
        connection, address = server.socket.accept()
        accepted.append(address)
        if pending_disconnects and pending_disconnects.pop():
            connection.recv(4096)
            connection.close()
            raise OSError
        return context.wrap_socket(connection, server_side=True), address

    server.get_request, server.issues = accept_tls, {1: issue(1)}
    url = server.url.replace("http:", "https:")
    with pytest.raises(el.SyncError, match="certificate is not trusted"):
        sync(url=url)
    assert len(accepted) == 2
    authority.cert_pem.write_to_path(bundle := tmp_path_factory.mktemp("ca") / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(bundle))
    pending_disconnects.append(True)
    assert sync(url=url).changes.added == (1,)
