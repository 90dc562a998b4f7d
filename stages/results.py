"""Write docs/results.md: our results, and each published finding beside ours."""

import json
from pathlib import Path

from stepworth.analysis.outcomes.table import read_table
from stepworth.core import stage
from stepworth.core.records import write_text
from stepworth.report.findings.judging import COMMONEST_CHOICE
from stepworth.report.findings.page import commonest_choices, read_findings, results_page
from stepworth.report.metric import read_metrics

sections = ("curate", "models", "collect", "actions", "cost", "contract", "verdict")
metrics = read_metrics(Path("metrics").glob("*.json"))
metrics[COMMONEST_CHOICE] = commonest_choices(read_table(Path("build/signals/signals.csv")))
page = results_page(
    read_findings(Path("data/findings.toml")),
    metrics,
    json.loads(Path("build/provenance/reasons.json").read_bytes()),
    {section: stage.params(section, dict) for section in sections},
)
write_text(Path("docs/results.md"), page)
