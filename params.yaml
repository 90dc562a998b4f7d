kind: published
seed: 20261231

tasks:
  datasets:
    finqa: [test]
    tatqa: [dev, test_gold]

curate:
  per_dataset: {train: 30, validation: 30, heldout: 60}
  per_source: 2
  explored: data/explored-sources.txt

models:
  smol360:
    engine: transformers
    repo: HuggingFaceTB/SmolLM2-360M-Instruct
    revision: a10cc1512eabd3dde888204e902eca88bddb4951
  smol1700:
    engine: transformers
    repo: HuggingFaceTB/SmolLM2-1.7B-Instruct
    revision: 31b70e2e869a7173562077fd711b654946d38674
    tasks_at_once: 6

collect:
  context: retrieved
  retrieve: {rows: 2, sentences: 1}
  max_input_tokens: 16384
  max_output_tokens: 64
  replicates: {learning: 3, heldout: 6}
  compress: true

actions:
  retry: {kind: answer, temperature: 0.7, top_p: 0.95}
  calculator: {kind: calculator, helpers: defined, temperature: 0.7, top_p: 0.95}
  delegate: {kind: delegate, model: smol1700}

signals:
  record: [forecast, confidence, p_true, p_ik, options, agreement, choice, internals]
  samples: 4
  actions: [keep, retry, calculator, delegate]
  # The stakes shown to the model when it chooses for itself. Changing them regenerates those choices.
  cards:
    balanced: {wrong: -1, abstain: -0.1, costs: {keep: 0, retry: 0.1, calculator: 0.25, delegate: 0.5}}
    high_stakes: {wrong: -4, abstain: 0, costs: {keep: 0, retry: 0.1, calculator: 0.25, delegate: 0.5}}
    constrained: {wrong: -1, abstain: -0.1, costs: {keep: 0, retry: 0.2, calculator: 0.5, delegate: 1}}

grader: {kind: default}

inference: {weighting: nested, interval: percentile, draws: 10000, seed: 0}

# A right answer is worth 1. The study's 27 settings are wrong x abstain x multipliers.
cost:
  actions: {keep: 0, retry: 0.1, calculator: 0.25, delegate: 0.5}
  signal_call: 0.1
  measured: {unit: tokens, first_answer: 0.1}
  wrong: [-1, -2, -4]
  abstain: [-0.2, -0.1, 0]
  multipliers: [0.5, 1, 2]
  cards:
    low_stakes: {wrong: 0, abstain: 0, multiplier: 0.2}

router:
  regularisation: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10]

probe:
  blocks: [-8, -4, -1]
  widths: [8, 16, 32]
  ridge: [0.1, 1, 10, 100]
  draws: 2000
  shuffles: 32

verdict: {card: low_stakes, margin: 0.05}

# The calculator again, with its helpers named but not defined, as in the action study.
contract: {model: smol1700, action: calculator, dataset: tatqa}

# The controller study's published trials.
comparison: {baseline: none, primary: jev, margin: 0.1, interval: percentile, draws: 10000, seed: 0}
