"""A JSON client for one server, with retries, limits and a cache. It knows no tracker's API."""

from __future__ import annotations

import sqlite3
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import urljoin, urlsplit

import requests
import requests_cache
from pydantic import BaseModel, ValidationError
from requests.adapters import HTTPAdapter
from urllib3.exceptions import InvalidHeader, MaxRetryError
from urllib3.util import Retry

from eventlog.errors import DeclarationError, SyncError

M = TypeVar("M", bound=BaseModel)

MAX_CONNECTIONS = 32
MAX_RESPONSE_BYTES = 64 * 2**20
MAX_REDIRECTS = 3
MAX_WAIT_SECONDS = 300
TOTAL_TIMEOUT_FACTOR = 10
RETRY_POLICY = Retry(
    status_forcelist=(408, 429, 500, 502, 503, 504),
    respect_retry_after_header=False,
    backoff_factor=0.5,
    backoff_max=MAX_WAIT_SECONDS,
    # Not capped, so that a longer wait is refused instead of shortened.
    retry_after_max=2**63,
)
CONNECTION_ERRORS = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    requests.exceptions.ContentDecodingError,
)


class AccessError(SyncError):
    """HTTP 401, 403 or 404: the server works, but does not serve this resource to this user."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _TransientError(Exception):
    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class Response(NamedTuple, Generic[M]):
    body: M
    server_time: datetime | None


def normalize_base_url(url: str, credentials_hint: str) -> str:
    """Return the canonical form of `url`. No error quotes it, since it may contain a secret."""
    try:
        parts = urlsplit(url.strip())
        port = parts.port
    except ValueError:
        raise DeclarationError("url is malformed. Expected https://host[:port][/path].") from None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise DeclarationError("url: expected a root URL, such as https://example.plan.io.")
    if parts.username or parts.password or parts.query:
        raise DeclarationError(f"url: expected no credentials and no query. {credentials_hint}")
    host = parts.netloc.lower()
    if port == {"http": 80, "https": 443}[parts.scheme]:
        host = host.rpartition(":")[0]
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"


class HttpClient:
    """Sends GET requests under `base_url`, from any thread.

    Args:
        base_url: The result of `normalize_base_url`.
        secret_headers: Credentials. They reach no other origin, no cache and no error message.
        timeout: The connect and read timeout in seconds.
        retries: How often a request is repeated after a transient error.
        access_hint: Appended to the message of each `AccessError`.
    """

    def __init__(
        self,
        base_url: str,
        secret_headers: Mapping[str, str],
        timeout: float,
        retries: int,
        access_hint: str = "",
    ) -> None:
        self.base_url, self._secret_headers = base_url, secret_headers
        self._timeout, self._retries, self._access_hint = timeout, retries, access_hint
        self._session = self._cached_session = self._configure(requests.Session())
        self._is_closed = threading.Event()

    def close(self) -> None:
        """Close the connections, and end every wait for a retry."""
        self._is_closed.set()
        self._session.close()
        self._cached_session.close()

    def enable_cache(self, path: Path) -> None:
        """Cache the responses of `get(is_cached=True)` in a file. They are always revalidated."""
        _prepare_cache_file(path)
        private_headers = [*self._secret_headers, "Cookie", "Set-Cookie"]
        session = requests_cache.CachedSession(
            str(path),
            backend="sqlite",
            serializer="json",
            expire_after=0,
            always_revalidate=True,
            ignored_parameters=[*requests_cache.DEFAULT_IGNORED_PARAMS, *private_headers],
        )
        self._cached_session = self._configure(session)

    def _configure(self, session: requests.Session) -> requests.Session:
        # These two stop requests from sending a login from .netrc, first and after a redirect.
        session.auth = lambda request: request
        session.rebuild_auth = lambda *_: None  # type: ignore[method-assign]
        session.headers.update({"Accept": "application/json", "Accept-Language": "en"})
        session.headers.update(self._secret_headers)
        session.max_redirects = MAX_REDIRECTS
        session.hooks["response"].append(_refuse_cross_origin_redirect)
        for scheme in ("http://", "https://"):
            session.mount(scheme, _BoundedAdapter(pool_maxsize=MAX_CONNECTIONS))
        return session

    def get(
        self,
        path: str,
        model: type[M],
        query: Mapping[str, str] | None = None,
        *,
        is_cached: bool = False,
    ) -> Response[M]:
        """Return the response at `path`, validated as `model`. Transient errors are retried."""
        url = f"{self.base_url}/{path}"
        session = self._cached_session if is_cached else self._session
        # An adapter's own retries end before the body is read, so they miss a truncated one.
        retry = RETRY_POLICY.new(total=self._retries)
        while True:
            try:
                response = self._send(session, url, query)
                return Response(self._parse_body(response, url, model), _parse_date(response))
            except _TransientError as error:
                try:
                    retry = retry.increment()
                except MaxRetryError:
                    raise SyncError(
                        f"{url}: failed after {self._retries + 1} attempts, the last with {error}. "
                        "Run it again to resume."
                    ) from None
                self.wait(max(retry.get_backoff_time(), error.retry_after))

    def wait(self, seconds: float) -> None:
        """Sleep. Raise `SyncError` as soon as the client is closed."""
        if self._is_closed.wait(seconds):
            raise SyncError(f"{self.base_url}: the client was closed during a wait.")

    def _send(
        self, session: requests.Session, url: str, query: Mapping[str, str] | None
    ) -> requests.Response:
        try:
            response = session.get(url, params=query, timeout=self._timeout)
        except requests.TooManyRedirects:
            raise SyncError(f"{url}: more than {MAX_REDIRECTS} redirects in a row.") from None
        except CONNECTION_ERRORS as error:
            _refuse_untrusted_certificate(error, url)
            raise _TransientError(_describe_connection_error(error)) from None
        if RETRY_POLICY.is_retry("GET", response.status_code):
            raise _TransientError(f"HTTP {response.status_code}", _parse_retry_after(response, url))
        return response

    def _parse_body(self, response: requests.Response, url: str, model: type[M]) -> M:
        status, is_html = response.status_code, response.content.lstrip()[:1] == b"<"
        # An API denies access with JSON or an empty body. HTML comes from a proxy.
        if status == 404 or (status in (401, 403) and not is_html):
            raise AccessError(f"{url}: HTTP {status}. {self._access_hint}".strip(), status)
        if is_html:
            raise SyncError(
                f"{url}: expected JSON and got HTML (HTTP {status}), probably a login page or a "
                "proxy's error. Check the URL, and that the API is reachable without a browser."
            )
        if status != 200:
            text = response.text
            for secret in self._secret_headers.values():
                text = text.replace(secret, "***")
            raise SyncError(f"{url}: HTTP {status}: {text[:200]!r}")
        try:
            return model.model_validate_json(response.content)
        except ValidationError as error:
            problem = error.errors(include_input=False)[0]
        if problem["type"] == "json_invalid":
            raise _TransientError("a response that is truncated or is not JSON")
        json_path = ".".join(map(str, problem["loc"]))
        raise SyncError(f"{url}: unexpected response. At {json_path!r}: {problem['msg']}.")


class _BoundedAdapter(HTTPAdapter):
    """Reads the body within limits of size and time, before the cache receives it."""

    def send(
        self, request: requests.PreparedRequest, *args: Any, **options: Any
    ) -> requests.Response:
        deadline = time.monotonic() + options["timeout"] * TOTAL_TIMEOUT_FACTOR
        body = bytearray()
        with super().send(request, *args, **options) as response:
            for chunk in response.iter_content(2**14):
                body += chunk
                if len(body) > MAX_RESPONSE_BYTES:
                    limit = f"{MAX_RESPONSE_BYTES >> 20} MiB"
                    raise SyncError(f"{request.url}: the response is over the limit of {limit}.")
                if time.monotonic() > deadline:
                    raise requests.Timeout
        response._content = bytes(body)
        return response


def _refuse_cross_origin_redirect(response: requests.Response, **_: Any) -> None:
    """requests would forward a custom credentials header to the other origin."""
    if not response.is_redirect:
        return
    source = urlsplit(response.url)
    target = urlsplit(urljoin(response.url, response.headers["Location"]))
    if (target.scheme, target.netloc.lower()) != (source.scheme, source.netloc.lower()):
        raise SyncError(
            f"{source.scheme}://{source.netloc} redirects to {target.scheme}://"
            f"{target.netloc.rpartition('@')[2]}, which was not followed. If that is the tracker, "
            "pass its URL. If it is a login page, the API is not reachable with a key."
        )


def _refuse_untrusted_certificate(error: BaseException, url: str) -> None:
    if isinstance(error, ssl.SSLCertVerificationError):
        raise SyncError(
            f"{url}: the server's certificate is not trusted ({error.verify_message}). For a "
            "private certificate authority, set REQUESTS_CA_BUNDLE."
        ) from None
    if error.__context__:
        _refuse_untrusted_certificate(error.__context__, url)


def _describe_connection_error(error: Exception) -> str:
    if isinstance(error, requests.exceptions.SSLError):
        return "a failed TLS handshake"
    return "a timeout" if isinstance(error, requests.Timeout) else "a failed connection"


def _parse_retry_after(response: requests.Response, url: str) -> float:
    try:
        seconds = RETRY_POLICY.parse_retry_after(response.headers.get("Retry-After", "0"))
    except InvalidHeader:
        return 0
    if seconds > MAX_WAIT_SECONDS:
        raise SyncError(
            f"{url}: Retry-After asks for a wait of {seconds:.0f} s, and the limit is "
            f"{MAX_WAIT_SECONDS} s. Run it again after that time to resume."
        )
    return seconds


def _parse_date(response: requests.Response) -> datetime | None:
    try:
        timestamp = parsedate_to_datetime(response.headers.get("Date", ""))
    except ValueError:
        return None
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def _prepare_cache_file(path: Path) -> None:
    """Create a file that only its owner can read, in place of a corrupt one."""
    path.parent.mkdir(0o700, exist_ok=True)
    path.touch(0o600)
    try:
        with closing(sqlite3.connect(path)) as connection:
            is_valid = connection.execute("PRAGMA quick_check").fetchone() == ("ok",)
    except sqlite3.Error:
        is_valid = False
    if not is_valid:
        path.write_bytes(b"")
