"""Numbers as the summaries and reports write them."""

SummaryRow = tuple[str, str]  # a label and its text


def percent(share: float) -> str:
    """Nearly all never reads as all, nor a few as none."""
    rounded = round(share * 100)
    return f"{min(max(rounded, 1), 99) if 1e-9 < share < 1 - 1e-9 else rounded} %"
