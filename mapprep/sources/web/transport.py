"""Polite, patient HTTP: few connections, timeouts, and retries that honour Retry-After."""

import logging
import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache
from importlib.metadata import version
from typing import TypeVar

import httpx
import tenacity

from mapprep.sources.errors import DownloadError
from mapprep.sources.layer import Progress
from mapprep.sources.web.urls import scrubbed

CONNECTIONS = 4
ATTEMPTS = 6
FIRST_WAIT_S = 1.0
MAX_WAIT_S = 300.0
STALL_S = 20.0
MIN_BYTES_PER_S = 2000
MAX_REPLY_BYTES = 32_000_000

Item = TypeVar("Item")
Result = TypeVar("Result")

_connections = threading.BoundedSemaphore(CONNECTIONS)
_abandoned: ContextVar[threading.Event] = ContextVar("abandoned")  # set once a thread's result is unwanted

# Both libraries log whole URLs and headers, keys included, once a program turns logging on.
logging.getLogger("httpx").setLevel(logging.WARNING)
logging.getLogger("httpcore").setLevel(logging.WARNING)


class AccessDeniedError(DownloadError):
    """401 or 403."""


class RetryableError(Exception):
    """A failure that may pass. Its text completes the sentence "The server ..."."""

    def __init__(self, cause: str, wait_s: float = 0.0) -> None:
        super().__init__(cause)
        self.wait_s = wait_s


@dataclass(frozen=True)
class Request:
    url: str = field(repr=False)
    name: str
    """What messages call the source."""
    json_body: str | None = None
    byte_range: range | None = None
    max_bytes: int = MAX_REPLY_BYTES
    absent_statuses: tuple[int, ...] = ()
    """Answers that mean "nothing here" rather than a failure."""
    unless_etag: str = ""


@dataclass(frozen=True)
class Reply:
    body: bytes = field(repr=False)
    headers: httpx.Headers = field(repr=False)
    is_absent: bool = False
    is_unchanged: bool = False


def send(request: Request, accept: Callable[[Reply], Result], once: bool = False) -> Result:
    """What `accept` makes of the reply. It raises RetryableError for one that is not what was asked for."""

    def pause(seconds: float) -> None:
        if _abandoned.get(threading.Event()).wait(seconds):
            raise DownloadError(f"{request.name}: the download was stopped.")

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(RetryableError),
        stop=tenacity.stop_after_attempt(1 if once else ATTEMPTS),
        wait=_wait_s,
        sleep=pause,
        reraise=True,
    )
    try:
        return retrying(lambda: accept(_exchange(request)))
    except RetryableError as error:
        raise DownloadError(
            f"{request.name}: the server {error} ({ATTEMPTS} tries). Check the address and the network, "
            "then run the same command again; what has been downloaded is kept."
        ) from None


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item], progress: Progress) -> list[Result]:
    """Results in order. A failure or Ctrl-C cancels what has not started, and ends the others' retries."""
    batch, abandoned = 64 * CONNECTIONS, threading.Event()
    results: list[Result] = []
    with ThreadPoolExecutor(CONNECTIONS, initializer=_abandoned.set, initargs=(abandoned,)) as pool:
        try:
            for start in range(0, len(items), batch):
                for result in pool.map(work, items[start : start + batch]):
                    results.append(result)
                    progress(len(results), len(items))
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)
    return results


def describe_content(reply: Reply, url: str) -> str:
    """For a reply of the wrong kind."""
    text = reply.body[:4000].decode(errors="replace")
    if exception := re.search(r"<(?:\w+:)?(?:ServiceException|ExceptionText)\b[^>]*>([^<]+)", text):
        return f'the error "{scrubbed(exception[1], url)}"'
    return "a web page" if re.search("<(!doctype )?html", text, re.IGNORECASE) else "damaged or other data"


@cache
def _client(process_id: int) -> httpx.Client:
    """One for each process: a forked child must not share its parent's sockets."""
    agent = f"mapprep/{version('mapprep')} (offline reference maps for drones)"
    try:
        return httpx.Client(headers={"User-Agent": agent}, follow_redirects=True)
    except (ImportError, ValueError, httpx.InvalidURL):  # their text may hold the proxy's login
        raise DownloadError(
            "The proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used. Give an http:// one, "
            "or for socks5:// install the package socksio."
        ) from None


def _wait_s(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    back_off_s = tenacity.wait_exponential(FIRST_WAIT_S)(state) + tenacity.wait_random(0, FIRST_WAIT_S)(state)
    return max(back_off_s, error.wait_s if isinstance(error, RetryableError) else 0.0)


def _exchange(request: Request) -> Reply:
    headers = {"Content-Type": "application/json"} if request.json_body else {}
    if request.unless_etag:
        headers["If-None-Match"] = request.unless_etag
    if span := request.byte_range:
        headers |= {"Range": f"bytes={span.start}-{span.stop - 1}", "Accept-Encoding": "identity"}
    method, client = "POST" if request.json_body else "GET", _client(os.getpid())
    try:
        with (
            _connections,
            client.stream(
                method, request.url, content=request.json_body, headers=headers, timeout=STALL_S
            ) as sent,
        ):
            body = _body(sent, request)
    except httpx.TimeoutException:
        raise RetryableError("stopped answering") from None
    except httpx.ConnectError as error:
        raise RetryableError(f"cannot be reached: {scrubbed(str(error), request.url)}") from None
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects, UnicodeError):
        raise DownloadError(f"{request.name}: the address is not valid or leads nowhere. Check it.") from None
    except httpx.HTTPError:
        raise RetryableError("broke off its reply") from None
    return _judged(sent, body, request)


def _body(response: httpx.Response, request: Request) -> bytes:
    declared = response.headers.get("Content-Length", "")
    declared_bytes = int(declared) if declared.isdecimal() else 0
    body, started_s = bytearray(), time.monotonic()
    for chunk in response.iter_bytes():
        body += chunk
        if max(len(body), declared_bytes) > request.max_bytes:
            raise DownloadError(
                f"{request.name}: the server sends over {request.max_bytes // 10**6} MB in one piece. "
                "If the address is right, download the file yourself and give its path."
            )
        if time.monotonic() - started_s > STALL_S + len(body) / MIN_BYTES_PER_S:
            raise RetryableError("slowed to a trickle")
    return bytes(body)


def _judged(response: httpx.Response, body: bytes, request: Request) -> Reply:
    status, reply = response.status_code, Reply(body, response.headers)
    is_out_of_range = not response.is_success and b"TileOutOfRange" in body
    if status in request.absent_statuses or (request.absent_statuses and is_out_of_range):
        return Reply(b"", response.headers, is_absent=True)
    if status == 304 and request.unless_etag:
        return Reply(b"", response.headers, is_unchanged=True)
    if response.is_success:
        return reply
    answer = f"answered {status} {httpx.codes.get_reason_phrase(status)}"
    if status in (401, 403):
        raise AccessDeniedError(
            f"{request.name}: the server {answer}. A key, login or signature is missing, wrong or expired; "
            "put a valid one in the address."
        )
    if status in (408, 429) or status >= 500:
        wait_s = _retry_after_s(response.headers.get("Retry-After", ""))
        if wait_s > MAX_WAIT_S:
            raise DownloadError(
                f"{request.name}: the server {answer} and asks for a pause of {wait_s / 60:.0f} minutes. "
                "Run the same command again then; what has been downloaded is kept."
            )
        raise RetryableError(answer, wait_s)
    detail = f" with {describe_content(reply, request.url)}" if b"Exception" in body else ""
    raise DownloadError(f"{request.name}: the server {answer}{detail}. Check the address.")


def _retry_after_s(header: str) -> float:
    """The header holds seconds or a date."""
    if header.isdecimal():
        return float(header)
    try:
        date = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return 0.0
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
