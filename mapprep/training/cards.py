"""The card beside each weights file, written from what the file says about itself."""

import json
from pathlib import Path

from mapprep.models.weights import TrainingRecord, read_description, sha256_of
from mapprep.onboard.drafts import draft_of


def write_card(weights: Path) -> None:
    description = read_description(weights)
    sources = dict.fromkeys(line for record in description.history for line in record.data)
    lines = [
        f"# {weights.name}",
        "",
        "Written by `mapprep train`. docs/maintainers/methods.md says what the network does, and",
        "how its weights are chosen.",
        "",
        f"- SHA-256: `{sha256_of(weights)}`",
        f"- Architecture: `{json.dumps(description.architecture)}`",
        "",
        "## Data",
        "",
        *(f"- {line}" for line in sources),
        *(line for record in description.history for line in _stage_section(record)),
    ]
    with draft_of(weights.with_suffix(".md")) as draft:
        draft.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _stage_section(record: TrainingRecord) -> list[str]:
    minutes = record.cpu_seconds / 60
    return [
        "",
        f"## Stage `{record.stage}`",
        "",
        f"Kept after {record.steps:,} steps and {minutes:.1f} CPU minutes, on {record.device}.",
        f"Recipe: `{json.dumps(record.settings)}`",
        "",
        "| On held-back data | |",
        "|---|---|",
        *(f"| {name} | {value:.4g} |" for name, value in record.measured.items()),
    ]
