"""From a file to a log, whichever autopilot wrote it."""

import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from mapprep.autopilot.dataflash import read_dataflash
from mapprep.autopilot.recording import AutopilotLog
from mapprep.autopilot.tlog import read_tlog
from mapprep.autopilot.ulog import read_ulog
from mapprep.onboard.errors import MapprepError

MAX_LOG_BYTES = 2_000_000_000
MAX_LOG_S = 86_400

# Each kind's reader, and what one of its first bytes must be.
_KINDS = {
    ".bin": (read_dataflash, (b"\xa3\x95",)),
    ".tlog": (read_tlog, (b"\xfd", b"\xfe")),
    ".ulg": (read_ulog, (b"ULog",)),
}


def read_log(path: Path) -> AutopilotLog:
    if not path.is_file():
        raise MapprepError(f"{path} is not a file. Give --autopilot-log a .bin, .tlog or .ulg.")
    if (kind := path.suffix.lower()) not in _KINDS:
        raise MapprepError(f"{path} is not a .bin, .tlog or .ulg. Unpack it if it is compressed.")
    if path.stat().st_size > MAX_LOG_BYTES:
        raise MapprepError(f"{path} is larger than {MAX_LOG_BYTES // 10**9} GB, the limit for a log.")
    read, marks = _KINDS[kind]
    with path.open("rb") as file:
        start = file.read(16)
    if not any(mark in start for mark in marks):
        raise MapprepError(f"{path} is empty, or is not an autopilot's {kind} log.")
    try:
        # Both libraries print of each damaged byte, which would spoil --json.
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            log = read(path)
    except (MapprepError, OSError):
        raise
    except Exception as error:  # and raise whatever their parsing happens to meet
        raise MapprepError(f"{path} is damaged ({error!r}). Copy it from the aircraft again.") from error
    if not log.attitude:
        raise MapprepError(f"{path} holds no attitude of an aircraft. Is it the flight's log?")
    if log.span_s[1] - log.span_s[0] > MAX_LOG_S:
        raise MapprepError(f"{path} spans more than a day, the limit, or its times are damaged.")
    return log
