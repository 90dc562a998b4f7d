"""Prints log.csv from the reference study's outcomes. Run it in the repository's root, after `make reproduce`."""

import sys

import pandas as pd

# Assumed, in proportion to the models' sizes.
USD_A_MILLION_TOKENS = {"smol1700": 0.17, "smol3000": 0.3}
ACTIONS = {
    ("smol1700", "keep"): "small",
    ("smol3000", "keep"): "large",
    ("smol3000", "retry"): "large_retry",
    ("smol3000", "calculator"): "large_calculator",
}

trials = pd.concat(pd.read_csv(f"build/{part}/outcomes.csv", dtype={"answer": str}) for part in ("learning", "heldout"))
trials["action"] = [ACTIONS.get(each) for each in zip(trials["model"], trials["action"], strict=True)]
trials = trials.dropna(subset="action").query("replicate == 0")
trials["cost"] = (trials["tokens"] * trials["model"].map(USD_A_MILLION_TOKENS) / 1e6).round(8)

signals = pd.read_csv("build/signals/signals.csv").set_index(["task", "model"])["min_probability"].round(3)
log = trials.join(signals.rename("confidence"), on=["task", "model"])
log["confidence"] = log["confidence"].where(log["action"].isin(["small", "large"]))
columns = ["task", "group", "action", "correct", "cost", "confidence", "answer"]
log.sort_values(["task", "action"])[columns].to_csv(sys.stdout, index=False, lineterminator="\n")
