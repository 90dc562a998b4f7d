#!/bin/sh
# From a log to a verdict, a report and a policy.
set -e
stepworth effects examples/log.csv --baseline large
stepworth advise examples/log.csv --baseline large --standalone --signal confidence --value 0.01 --out advice
