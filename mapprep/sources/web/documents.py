"""Answers that may change: cached, and renewed daily when the server can be reached."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from cachetools import TTLCache

from mapprep.sources.errors import DownloadError
from mapprep.sources.web.cache import Cache, Entry
from mapprep.sources.web.transport import Reply, Request, RetryableError, describe_content, send

Parsed = TypeVar("Parsed")

# Hosts that have just failed to renew something. Offline, each further try could cost a whole timeout.
_failing: TTLCache[Path, bool] = TTLCache(maxsize=100, ttl=600)
_failing_lock = threading.Lock()
_log = logging.getLogger(__name__)


def renewed(entry: Entry, download: Callable[[bool], bytes]) -> bytes:
    """The entry's content. With an old copy to fall back on, `download` is told to try only once."""
    stored = entry.load()
    with _failing_lock:
        if stored is not None and (entry.is_fresh or entry.host_folder in _failing):
            return stored
    try:
        content = download(stored is not None)
    except DownloadError:
        if stored is None:
            raise
        with _failing_lock:
            if entry.host_folder not in _failing:
                _log.warning("%s does not answer, so what it sent earlier is used.", entry.host_folder.name)
            _failing[entry.host_folder] = True
        return stored
    entry.save(content)
    return content


def fetch_document(cache: Cache, request: Request, parse: Callable[[bytes], Parsed], kind: str) -> Parsed:
    """Only what `parse` takes without a ValueError is cached."""

    def accept(reply: Reply) -> bytes:
        try:
            parse(reply.body)
        except ValueError:
            raise RetryableError(f"sent {describe_content(reply, request.url)} in place of {kind}") from None
        return reply.body

    entry = cache.entry(request.url, request.json_body, kind)
    return parse(renewed(entry, lambda once: send(request, accept, once)))
