# Written by stepworth from its stage table. `stepworth upgrade` keeps your own stages and edits.
stages:
  code:
    desc: List the code that each stage imports, so that an edit reruns only the stages that it touches.
    cmd: stepworth list-code
    deps: [src/stepworth, stages, containers, stepworth.lock]
    params: [kind, models, actions, signals, grader]
    outs:
      - data/code: {cache: false, persist: true}
  curate:
    desc: Select the tasks and split them by source group.
    cmd: stepworth stage stages/curate.py
    meta: {datasets: true}
    deps: [data/code/curate.json, data/sources.lock.json, '${curate.explored}']
    params: [seed, tasks, curate]
    outs:
      - data/tasks.jsonl: {cache: false, persist: true}
      - data/curation: {cache: false, persist: true}
      - data/receipts/curate.json: {cache: false}
  operands:
    desc: The share of tasks whose context, as shown, holds every operand.
    cmd: stepworth stage stages/operands.py
    meta: {datasets: true}
    deps: [data/code/operands.json, data/tasks.jsonl]
    params: [tasks, collect]
    outs:
      - metrics/operands.json: {cache: false}
      - data/receipts/operands.json: {cache: false}
  identify:
    foreach: ${models}
    do:
      desc: Lock the model to its revision and file hashes.
      cmd: stepworth stage stages/identify.py ${key}
      meta: {weights: '${key}'}
      deps: ['data/code/identify@${key}.json']
      params: ['models.${key}']
      outs:
        - data/models/${key}.json: {cache: false, persist: true}
        - data/receipts/identify@${key}.json: {cache: false}
  collect_learning:
    foreach: ${models}
    do:
      desc: Training and validation tasks, with every action and signal.
      cmd: stepworth stage stages/collect.py ${key} learning prompts
      meta: {model: '${key}', datasets: true}
      deps: ['data/code/collect_learning@${key}.json', prompts, data/tasks.jsonl, data/curation, 'data/models/${key}.json']
      params: [seed, tasks, 'models.${key}', collect, actions, signals]
      outs:
        - data/generations/learning/${key}: {cache: false, persist: true}
        - data/receipts/collect_learning@${key}.json: {cache: false}
  collect_first:
    foreach: ${models}
    do:
      desc: First answers and signals on held-out tasks.
      cmd: stepworth stage stages/collect.py ${key} first prompts
      meta: {model: '${key}', datasets: true}
      deps: ['data/code/collect_first@${key}.json', prompts, data/tasks.jsonl, data/curation, 'data/models/${key}.json']
      params: [seed, tasks, 'models.${key}', collect, actions, signals]
      outs:
        - data/generations/first/${key}: {cache: false, persist: true}
        - data/receipts/collect_first@${key}.json: {cache: false}
  grade_learning:
    desc: The outcome table that policies are fitted on.
    cmd: stepworth stage stages/grade.py learning
    deps: [data/code/grade_learning.json, data/tasks.jsonl, data/curation, data/generations/learning]
    params: [models, actions, grader]
    outs:
      - build/learning
      - data/receipts/grade_learning.json: {cache: false}
  signals:
    desc: Signals and hidden states of all tasks, free of labels.
    cmd: stepworth stage stages/signals.py
    deps: [data/code/signals.json, data/tasks.jsonl, data/generations/learning, data/generations/first]
    params: [models, actions, signals]
    outs:
      - build/signals
      - data/receipts/signals.json: {cache: false}
  fit_routers:
    desc: Fit lookups, routers and calibrations, and predict the held-out tasks.
    cmd: stepworth stage stages/fit_routers.py
    deps: [data/code/fit_routers.json, build/learning/outcomes.csv, build/signals]
    params: [router]
    outs:
      - build/predictions/routers
      - data/receipts/fit_routers.json: {cache: false}
  fit_probes:
    desc: Fit the probes, and predict the held-out tasks.
    cmd: stepworth stage stages/fit_probes.py
    deps: [data/code/fit_probes.json, build/learning/outcomes.csv, build/signals]
    params: [probe, inference.seed]
    outs:
      - build/predictions/probes
      - data/receipts/fit_probes.json: {cache: false}
  lock:
    desc: Hash the predictions and the analysis plan.
    cmd: stepworth stage stages/lock.py
    deps: [data/code/lock.json, build/predictions/routers, build/predictions/probes, data/tasks.jsonl,
          data/receipts/grade_learning.json]
    params: [grader, inference, cost, probe, verdict]
    outs:
      - data/prediction-lock.json: {cache: false}
      - build/stamps/lock
      - data/receipts/lock.json: {cache: false}
  collect_heldout:
    foreach: ${models}
    do:
      desc: Every action on held-out tasks, once the lock exists.
      cmd: stepworth stage stages/collect.py ${key} heldout prompts
      meta: {model: '${key}', datasets: true, witness: data/prediction-lock.json}
      deps: ['data/code/collect_heldout@${key}.json', prompts, data/tasks.jsonl, data/curation, 'data/models/${key}.json',
        'data/generations/first/${key}', build/stamps/lock]
      params: [seed, tasks, 'models.${key}', collect, actions]
      outs:
        - data/generations/heldout/${key}: {cache: false, persist: true}
        - data/receipts/collect_heldout@${key}.json: {cache: false}
  collect_contract:
    foreach: ${models}
    do:
      desc: Held-out calculator trials under the other helper contract.
      cmd: stepworth stage stages/collect.py ${key} contract prompts
      meta: {model: '${key}', datasets: true, witness: data/prediction-lock.json}
      deps: ['data/code/collect_contract@${key}.json', prompts, data/tasks.jsonl, data/curation, 'data/models/${key}.json',
        'data/generations/first/${key}', build/stamps/lock]
      params: [seed, tasks, 'models.${key}', collect, actions, contract]
      outs:
        - data/generations/contract/${key}: {cache: false, persist: true}
        - data/receipts/collect_contract@${key}.json: {cache: false}
  grade_heldout:
    desc: The held-out outcome table. It does not exist until the lock does.
    cmd: stepworth stage stages/grade.py heldout
    deps: [data/code/grade_heldout.json, data/tasks.jsonl, data/curation, data/generations/first,
          data/generations/heldout, build/stamps/lock]
    params: [models, actions, grader]
    outs:
      - build/heldout
      - data/receipts/grade_heldout.json: {cache: false}
  effects:
    desc: What each action repaired and damaged.
    cmd: stepworth stage stages/effects.py
    deps: [data/code/effects.json, build/heldout/outcomes.csv]
    params: [inference]
    outs:
      - metrics/effects.json: {cache: false}
      - metrics/plots/effects.csv: {cache: false}
      - build/stamps/effects
      - data/receipts/effects.json: {cache: false}
  inference:
    desc: Interactions, model contrasts and stability.
    cmd: stepworth stage stages/inference.py
    deps: [data/code/inference.json, build/learning/outcomes.csv, build/heldout/outcomes.csv]
    params: [inference]
    outs:
      - metrics/inference.json: {cache: false}
      - metrics/plots/stability.csv: {cache: false}
      - build/stamps/inference
      - data/receipts/inference.json: {cache: false}
  calculator:
    desc: Where the calculator gains and loses.
    cmd: stepworth stage stages/calculator.py
    deps: [data/code/calculator.json, data/tasks.jsonl, data/curation, data/generations/first,
          data/generations/heldout, build/heldout/outcomes.csv]
    params: [models, actions, grader, inference]
    outs:
      - metrics/calculator.json: {cache: false}
      - build/stamps/calculator
      - data/receipts/calculator.json: {cache: false}
  contract:
    desc: The calculator with its helpers defined and undefined, under both numeric graders.
    cmd: stepworth stage stages/contract.py
    deps: [data/code/contract.json, data/tasks.jsonl, data/curation, data/generations/first,
          data/generations/heldout, data/generations/contract, build/heldout/outcomes.csv]
    params: [models, actions, contract, inference]
    outs:
      - metrics/contract.json: {cache: false}
      - build/stamps/contract
      - data/receipts/contract.json: {cache: false}
  one_shot:
    desc: The strict rescore of models whose protocol is one_shot.
    cmd: stepworth stage stages/one_shot.py
    deps: [data/code/one_shot.json, data/tasks.jsonl, data/curation, data/generations/first,
          data/generations/heldout, build/heldout/outcomes.csv]
    params: [models, grader, inference]
    outs:
      - metrics/one_shot.json: {cache: false}
      - build/stamps/one_shot
      - data/receipts/one_shot.json: {cache: false}
  policies:
    desc: Every policy at every cost setting.
    cmd: stepworth stage stages/policies.py
    deps: [data/code/policies.json, build/heldout/outcomes.csv, build/signals, build/predictions/routers]
    params: [cost, inference]
    outs:
      - metrics/policies.json: {cache: false}
      - metrics/plots/policies.csv: {cache: false}
      - metrics/plots/winners.csv: {cache: false}
      - metrics/plots/reliability.csv: {cache: false}
      - build/units/policies.csv
      - data/receipts/policies.json: {cache: false}
  native_choice:
    desc: An external controller against the model's own choice.
    cmd: stepworth stage stages/native_choice.py
    deps: [data/code/native_choice.json, build/heldout/outcomes.csv, build/signals]
    params: [inference]
    outs:
      - metrics/native_choice.json: {cache: false}
      - build/stamps/native_choice
      - data/receipts/native_choice.json: {cache: false}
  probes:
    desc: What token statistics and hidden states add.
    cmd: stepworth stage stages/probes.py
    deps: [data/code/probes.json, build/heldout/outcomes.csv, build/signals, build/predictions/probes]
    params: [cost, probe, inference]
    outs:
      - metrics/probes.json: {cache: false}
      - metrics/plots/probes.csv: {cache: false}
      - build/units/probes.csv
      - data/receipts/probes.json: {cache: false}
  verdict:
    desc: The policy to use, net of what its signals cost.
    cmd: stepworth stage stages/verdict.py
    deps: [data/code/verdict.json, build/learning/outcomes.csv, build/heldout/outcomes.csv, build/signals,
          build/predictions/routers]
    params: [cost, verdict, inference]
    outs:
      - metrics/verdict.json: {cache: false}
      - metrics/plots/frontier.csv: {cache: false}
      - policy.json: {cache: false}
      - build/units/verdict.csv
      - data/receipts/verdict.json: {cache: false}
  bundle:
    desc: The policy with its prompts, actions and models, for the Runner.
    cmd: stepworth stage stages/bundle.py prompts
    deps: [data/code/bundle.json, prompts, policy.json, data/models]
    params: [seed, models, collect, actions, signals]
    outs:
      - bundle.json: {cache: false}
      - build/stamps/bundle
      - data/receipts/bundle.json: {cache: false}
  compare_controllers:
    desc: The controller study's table and intervals, from its 315 published trials.
    cmd: stepworth stage stages/compare_controllers.py
    deps: [data/code/compare_controllers.json, data/controller-trials]
    params: [comparison]
    outs:
      - metrics/controllers.json: {cache: false}
      - metrics/stop_rule.json: {cache: false}
      - metrics/plots/stop_rule.csv: {cache: false}
      - build/stamps/compare_controllers
      - data/receipts/compare_controllers.json: {cache: false}
  summary:
    desc: The few results that DVC compares.
    cmd: stepworth stage stages/summary.py
    deps: [data/code/summary.json, build/units/policies.csv, build/units/probes.csv, build/units/verdict.csv,
          metrics/calculator.json, metrics/contract.json, metrics/controllers.json, metrics/effects.json,
          metrics/inference.json, metrics/native_choice.json, metrics/one_shot.json, metrics/operands.json,
          metrics/policies.json, metrics/probes.json, metrics/stop_rule.json, metrics/verdict.json,
          build/heldout/outcomes.csv]
    params: [inference]
    outs:
      - metrics/paired/units.json: {cache: false}
      - build/stamps/summary
      - data/receipts/summary.json: {cache: false}
    metrics:
      - metrics/summary.json: {cache: false}
  provenance:
    desc: PROVENANCE.md, from the receipts.
    cmd: stepworth stage stages/provenance.py
    deps: [data/code/provenance.json, data/receipts, data/tasks.jsonl, data/curation, data/models,
          data/generations, data/prediction-lock.json]
    params: [params.yaml: null]
    outs:
      - PROVENANCE.md: {cache: false}
      - build/provenance
      - data/report-receipts/provenance.json: {cache: false}
  results:
    desc: Each finding of the two published studies beside ours.
    cmd: stepworth stage stages/results.py
    deps: [data/code/results.json, data/findings.toml, data/curation, metrics, build/signals, build/provenance]
    params: [curate, models, collect, actions, cost, contract, verdict]
    outs:
      - docs/results.md: {cache: false}
      - build/stamps/results
      - data/report-receipts/results.json: {cache: false}
  report:
    desc: One offline page, and the headline result.
    cmd: stepworth stage stages/report.py
    deps: [data/code/report.json, metrics, build/heldout, build/provenance, data/receipts]
    outs:
      - report/index.html
      - data/report-receipts/report.json: {cache: false}
plots:
  - metrics/plots/effects.csv: {template: bar_horizontal, x: net, y: cell, title: Repairs less damage}
  - metrics/plots/policies.csv: {template: bar_horizontal, x: net, y: policy, title: Utility net of signals}
  - metrics/plots/frontier.csv: {template: scatter, x: cost, y: accuracy, title: Cost against accuracy}
  - metrics/plots/reliability.csv: {template: scatter, x: forecast, y: observed, title: Reliability}
  - metrics/plots/probes.csv: {template: bar_horizontal, x: benefit_mae, y: probe, title: Error in benefit}
  - metrics/plots/stability.csv: {template: scatter, x: learning, y: heldout, title: Net effect by split}
  - metrics/plots/stop_rule.csv: {template: scatter, x: lost, y: saved, title: Stopping early}
