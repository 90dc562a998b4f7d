#!/bin/sh
# How costly must a wrong answer be before no answer is worth giving? Two experiments on the reference study.
set -e
for cost in 2 4; do
  dvc exp run --quiet --temp --name "wrong-$cost" --set-param "cost.cards.balanced.wrong=-$cost"
done
stepworth diff HEAD wrong-4
stepworth diff --sweep
