kind: published
seed: 20270102

tasks:
  datasets:
    finqa: [test]
    tatqa: [dev, test_gold]

curate:
  per_dataset: {train: 80, validation: 80, heldout: 240}
  per_source: 2
  explored: data/explored-sources.txt

models:
  smol1700:
    engine: transformers
    repo: HuggingFaceTB/SmolLM2-1.7B-Instruct
    revision: 31b70e2e869a7173562077fd711b654946d38674
    dtype: bfloat16
    tasks_at_once: 12
    hidden_states: false
  smol3000:
    engine: transformers
    repo: HuggingFaceTB/SmolLM3-3B
    revision: fcdab600285a1a9288ed2b08a38e2499bb9cca79
    dtype: bfloat16
    tasks_at_once: 16

collect:
  context: focused
  max_input_tokens: 16384
  max_output_tokens: 96
  replicates: {learning: 3, heldout: 6}
  compress: true

actions:
  retry: {kind: answer, temperature: 0.7, top_p: 0.95}
  calculator: {kind: calculator, helpers: defined, temperature: 0.7, top_p: 0.95}
  evaluate: {kind: evaluate}
  delegate: {kind: delegate, model: smol3000}

signals:
  record: [forecast, confidence, p_true, p_ik, options, agreement, choice, internals]
  samples: 4
  actions: [keep, retry, calculator, evaluate, delegate]
  # The stakes shown to the model when it chooses for itself. Changing them regenerates those choices.
  cards:
    balanced: {wrong: -1, abstain: -0.1, costs: {keep: 0, retry: 0.1, calculator: 0.25, evaluate: 0.05, delegate: 0.5}}
    high_stakes: {wrong: -4, abstain: 0, costs: {keep: 0, retry: 0.1, calculator: 0.25, evaluate: 0.05, delegate: 0.5}}
    constrained: {wrong: -1, abstain: -0.1, costs: {keep: 0, retry: 0.2, calculator: 0.5, evaluate: 0.1, delegate: 1}}

grader: {kind: default}

inference: {weighting: nested, interval: percentile, draws: 10000, seed: 0}

# A right answer is worth 1. The study's 27 settings are wrong x abstain x multipliers.
cost:
  actions: {keep: 0, retry: 0.1, calculator: 0.25, evaluate: 0.05, delegate: 0.5}
  signal_call: 0.1
  measured: {unit: tokens, first_answer: 0.1}
  wrong: [-1, -2, -4]
  abstain: [-0.2, -0.1, 0]
  multipliers: [0.5, 1, 2]
  cards:
    balanced: {wrong: -1, abstain: -0.1, multiplier: 1}
    low_stakes: {wrong: 0, abstain: 0, multiplier: 0.2}

router:
  regularisation: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10]

probe:
  blocks: [-8, -4, -1]
  widths: [8, 16, 32]
  ridge: [0.1, 1, 10, 100]
  draws: 2000
  shuffles: 32

verdict: {card: balanced, margin: 0.05}

# The calculator again, with its helpers named but not defined, as in the action study.
contract: {model: smol3000, action: calculator, dataset: tatqa}

# The controller study's published trials.
comparison: {baseline: none, primary: jev, margin: 0.1, interval: percentile, draws: 10000, seed: 0}
