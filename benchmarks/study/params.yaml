# The workload of the benchmarks and tests of collection, with the prompts of studies/paper. It does not follow the
# reference study, so that timings stay comparable.
kind: published
seed: 20261231

tasks:
  datasets:
    finqa: [test]
    tatqa: [dev, test_gold]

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

verdict: {}

cost:
  actions: {keep: 0, retry: 0.1, calculator: 0.25, delegate: 0.5}
