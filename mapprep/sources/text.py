"""Text files as any program saves them: UTF-8, 16 or 32, with or without a byte order mark."""

import json


def decode_text(content: bytes) -> str:
    """Only numbers and keywords are read, so a label in an old code page may be garbled."""
    return content.decode(json.detect_encoding(content), errors="replace")
