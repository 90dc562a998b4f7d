import asyncio
import hashlib
import math
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import torch
import transformers

from asking import ask_all, request
from stepworth.engines.local import (
    attention,
    branch,
    cache,
    cuda_attention,
    fusing,
    layout,
    plain_decoder,
    tree_decoder,
)
from stepworth.engines.local.engine import LocalEngine
from stepworth.engines.local.inspection import Inspector
from stepworth.engines.local.network import Network
from stepworth.engines.local.packing import PackedLinear, pack_linear_layers
from stepworth.engines.local.sampling import choose_tokens
from stepworth.engines.protocol import Message, PromptTooLong, Sampling
from tiny_models import ARCHITECTURES, tiny_model, tiny_tokenizer

pytestmark = [pytest.mark.xdist_group("torch"), pytest.mark.slow]
OPENING = Message(role="system", content="An opening that every question shares.")
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    """So that prompts are spread over several steps, tiles and spans, and the cache has to grow."""
    torch.set_num_threads(1)
    monkeypatch.setattr(tree_decoder, "STEP_TOKENS", {"cpu": 48, "cuda": 48})
    monkeypatch.setattr(cache, "LEAST_SLOTS", 16)
    monkeypatch.setattr(layout, "SPAN_KEYS", 4)
    for module in (layout, cuda_attention):
        monkeypatch.setattr(module, "TILE_KEYS", 16)
        monkeypatch.setattr(module, "CONTEXT_ROWS", 32)


@pytest.fixture(params=[*DEVICES, "gpu layout"])
def device(request, monkeypatch):
    """`gpu layout` runs all that a GPU does on a CPU, but for the kernel."""
    if request.param == "gpu layout":
        monkeypatch.setattr(attention.Step, "_kernel", lambda *given: cuda_attention.CudaAttention(*given))
        monkeypatch.setattr(cuda_attention, "fused_attention", attention_by_definition)
    return "cuda" if request.param == "cuda" else "cpu"


def attention_by_definition(query, pairs, scale, mask, spans=None, most_rows=None):
    if spans is None:
        scores = torch.einsum("brhw,bkhw->bhrk", query, pairs[0]) * scale + (0 if mask is None else mask)
        return torch.einsum("bhrk,bkhw->brhw", scores.softmax(-1), pairs[1]).contiguous(), scores.logsumexp(-1)
    bounds, starts, lengths = (each.tolist() for each in spans)
    outputs, masses = [], torch.full((len(lengths), query.shape[2], most_rows), torch.nan)
    for at, length in enumerate(lengths):
        keys = pairs[:, :, starts[at] : starts[at] + length]
        output, mass = attention_by_definition(query[:, bounds[at] : bounds[at + 1]], keys, scale, None)
        outputs.append(output)
        masses[at, :, : mass.shape[2]] = mass[0]
    return torch.cat(outputs, dim=1), masses


def network(architecture="llama", device="cpu", **changes):
    return Network(tiny_model(architecture, **changes).to(device), tiny_tokenizer())


def asked(scope, text, shared=1, **fields):
    messages = (OPENING, Message(role="user", content=f"The context of {scope}. {text}"))
    return request(**{"scope": scope, "messages": messages, "shared_messages": shared, "max_tokens": 14} | fields)


REQUESTS = [
    asked("one", "Answer.", temperature=0, inspect=True),
    *(asked("one", "Answer.", seed=seed) for seed in range(3)),
    asked("one", "Answer with a calculator.", temperature=0),
    asked("one", "Repair.", shared=0, temperature=0),
    asked("two", "?", temperature=0),
    asked("two", "Yes or no?", temperature=0, max_tokens=1, options=("Y", "N")),
]


def replies(engine, requests=REQUESTS):
    found = ask_all(engine, requests)
    assert not [each for each in found if isinstance(each, BaseException)]
    return found


@pytest.fixture
def logits_seen(monkeypatch):
    """The tokens before each row that a decoder computed, guesses included, and its logits."""
    seen = []

    def watched(turns, output):
        for one, rows, guess in turns:
            seen.extend((one.tokens + list(guess[:at]), output.logits[row].cpu()) for at, row in enumerate(rows))
        branch.advance(turns, output)

    for decoder in (tree_decoder, plain_decoder):
        monkeypatch.setattr(decoder, "advance", watched)
    return seen


def assert_stock_logits(seen, stock, atol=2e-3):
    """One plain pass for each longest sequence covers those that it starts with."""
    passes = []
    for tokens, logits in sorted(seen, key=lambda pair: -len(pair[0])):
        expected = next((found for whole, found in passes if whole[: len(tokens)] == tokens), None)
        if expected is None:
            with torch.inference_mode():
                expected = stock(torch.tensor([tokens])).logits[0].float()
            passes.append((tokens, expected))
        torch.testing.assert_close(logits, expected[len(tokens) - 1], atol=atol, rtol=0)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_logit_and_greedy_answer_is_the_stock_models(architecture, device, logits_seen, capsys):
    engine, stock = LocalEngine(network(architecture, device), 2), tiny_model(architecture)
    stock.set_attn_implementation("eager")
    on_tree = architecture in attention.TREE_ARCHITECTURES
    assert isinstance(engine.decoder, tree_decoder.TreeDecoder) == on_tree
    assert ("times slower" in capsys.readouterr().err) != on_tree
    found = replies(engine)
    assert_stock_logits(logits_seen, stock)
    for one, reply in zip(REQUESTS, found, strict=True):
        if one.sampling.temperature == 0:
            prompt = engine.network.prompt_tokens(one.messages)
            plain = stock.generate(torch.tensor([prompt]), max_new_tokens=one.sampling.max_tokens, do_sample=False)
            assert list(reply.completion.token_ids) == plain[0, len(prompt) :].tolist()


@pytest.mark.parametrize("architecture", sorted(fusing.LIKE_LLAMA))
def test_a_fused_model_runs_none_of_the_stock_rotations_and_leaves_other_models_theirs(architecture, monkeypatch):
    stock, rotations = tiny_model(architecture), []
    home = sys.modules[type(stock).__module__]
    monkeypatch.setattr(home, "rotate_half", lambda rows: rotations.append(1) or rows)
    replies(LocalEngine(network(architecture), 1), REQUESTS[:1])
    assert not rotations
    stock(torch.tensor([[1, 2], [3, 4]]))
    assert rotations


def test_every_tree_architecture_is_tested_and_length_dependent_positions_are_refused():
    assert ARCHITECTURES.keys() >= attention.TREE_ARCHITECTURES
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    assert not attention.fits_tree(tiny_model("llama", rope_parameters=rope).config)


@pytest.mark.parametrize("architecture", ["llama", "mistral"])
def test_random_requests_in_reused_slots_get_the_stock_logits(architecture, device, logits_seen, monkeypatch):
    """Openings, contexts and follow-ups of any length; scopes are released, and openings forgotten, as they end."""
    monkeypatch.setattr(tree_decoder, "IDLE_TRUNKS", 1)
    window = {"sliding_window": 70} if architecture == "mistral" else {}
    engine, rng = LocalEngine(network(architecture, device, **window), 3), np.random.default_rng(0)

    def text(most):
        return "".join(rng.choice(list("ab"), rng.integers(1, most)))

    async def question(scope):
        opening, context = Message(role="system", content="c" * int(rng.choice([1, 20, 60]))), text(120)
        for _ in range(2):
            prompts = [context[: rng.choice([len(context), 9])] + text(40) for _ in range(3)]
            await asyncio.gather(
                *(
                    engine.generate(
                        request(
                            scope=scope,
                            messages=(opening, Message(role="user", content=prompt)),
                            shared_messages=int(rng.random() < 0.8),
                            max_tokens=int(rng.integers(1, 6)),
                        )
                    )
                    for prompt in prompts
                )
            )
        engine.release(scope)

    async def worker(name):
        for at in range(3):
            await question(f"{name}{at}")

    async def run():
        await asyncio.gather(*map(worker, "xy"))

    asyncio.run(run())
    assert_stock_logits(logits_seen, tiny_model(architecture, **window))


def test_released_questions_give_their_slots_to_the_next():
    engine, sizes = LocalEngine(network(), 1), []
    for scope in "abcd":
        replies(engine, [asked(scope, "Answer.", max_tokens=2)])
        engine.release(scope)
        sizes.append(engine.decoder.cache.size)
    assert len(set(sizes)) == 1


def test_no_slot_is_ever_given_out_twice_and_freed_slots_join():
    slots, held, rng = cache.Cache(), [], np.random.default_rng(0)
    for _ in range(500):
        if held and rng.random() < 0.5:
            slots.free([held.pop(rng.integers(len(held)))])
        else:
            held.append(slots.allocate(count := int(rng.integers(1, 30))))
            assert len(held[-1]) == count
        assert len({slot for each in held for slot in each}) == sum(map(len, held))
    size = slots.size
    slots.free(held)
    assert slots.allocate(size) == range(size)


@pytest.mark.parametrize("temperature", [0, 0.7])
def test_right_guesses_save_steps_and_change_nothing(temperature, monkeypatch):
    def second_reply():
        engine, steps = LocalEngine(network(), 1), []
        one = asked("one", "Answer.", temperature=temperature, inspect=True, max_tokens=20)
        replies(engine, [one])
        engine.network.model.register_forward_hook(lambda *_: steps.append(1))
        return replies(engine, [one])[0], len(steps)

    guessed, few_steps = second_reply()
    monkeypatch.setattr(tree_decoder, "FREE_ROWS", {"cpu": 0})
    plain, all_steps = second_reply()
    assert few_steps <= all_steps / 4
    assert guessed.completion.token_ids == plain.completion.token_ids
    statistics = guessed.completion.token_statistics.model_dump()
    assert statistics == pytest.approx(plain.completion.token_statistics.model_dump(), abs=1e-3)
    np.testing.assert_allclose(guessed.states, plain.states, atol=5e-3, rtol=1e-3)


@pytest.fixture
def saved(tmp_path):
    tiny_model("llama", initializer_range=0.1).save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    return tmp_path


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_gives_the_stock_logits_up_to_rounding(dtype, device, saved, logits_seen):
    replies(LocalEngine(Network.load(saved, dtype, device), 2))
    stock = tiny_model("llama", initializer_range=0.1)
    assert_stock_logits(logits_seen, stock, atol=0.06 if dtype == "bfloat16" else 0.01)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_cpu_without_the_type_multiplies_the_rounded_weights_in_float32(architecture, dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    half = getattr(torch, dtype)
    tiny_model(architecture).save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    loaded = Network.load(tmp_path, dtype, "cpu")
    stock = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=half).float()
    assert loaded.device_name.endswith("multiplying in float32")
    output = loaded.forward([[1, 2, 3]], [0, 1, 2])
    torch.testing.assert_close(output.logits, stock(torch.tensor([[1, 2, 3]])).logits[0], atol=1e-4, rtol=0)
    assert output.states.any() and torch.equal(output.states, output.states.to(half).float())


def test_a_cpu_without_bfloat16_keeps_the_layers_at_that_size(saved, monkeypatch, logits_seen):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    loaded = Network.load(saved, "bfloat16", "cpu")
    assert not any(type(module) is torch.nn.Linear for module in loaded.model.modules())
    replies(LocalEngine(loaded, 2))
    stock = transformers.AutoModelForCausalLM.from_pretrained(saved, dtype=torch.bfloat16).float()
    assert_stock_logits(logits_seen, stock, atol=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_loaded_weights_do_not_keep_their_file_in_memory(saved):
    loaded = Network.load(saved, "float32", "cpu")
    assert loaded.model.dtype == torch.float32 and str(saved) not in Path("/proc/self/maps").read_text()


def test_a_template_gets_one_date_and_the_reply_names_the_tokens_that_were_read():
    dated = network()
    dated.tokenizer.chat_template = "{{ strftime_now('%d %B %Y, %H:%M:%S') }}" + dated.tokenizer.chat_template
    (reply,) = replies(LocalEngine(dated, 1), [request("Hi", max_tokens=1)])
    read = dated.tokenizer.encode("01 January 2026, 00:00:00<user>Hi<end><assistant>")
    listed = "[" + ",".join(map(str, read)) + "]"
    assert reply.completion.prompt_tokens_sha256 == hashlib.sha256(listed.encode()).hexdigest()


@pytest.mark.parametrize("rows", [0, 1, 7, 300])
def test_a_packed_layer_gives_the_plain_product(rows):
    layers = torch.nn.Sequential(torch.nn.Linear(48, 70), torch.nn.Linear(70, 33, bias=False)).requires_grad_(False)
    inputs = torch.randn(1, rows, 48, generator=torch.Generator().manual_seed(0))
    expected = layers(inputs)
    pack_linear_layers(layers)
    assert all(isinstance(layer, PackedLinear) for layer in layers) == torch.backends.mkldnn.is_available()
    torch.testing.assert_close(layers(inputs), expected)


def test_a_sample_does_not_depend_on_its_batch_mates_or_on_earlier_requests():
    engine = LocalEngine(network(), 2)
    together, again = ([each.completion.token_ids for each in replies(engine)] for _ in range(2))
    alone = [replies(LocalEngine(network(), 1), [one])[0].completion.token_ids for one in REQUESTS]
    assert together == again == alone
    assert len(set(together[:4])) == 4


def test_shared_tokens_are_computed_once(monkeypatch):
    monkeypatch.setattr(tree_decoder, "FREE_ROWS", {"cpu": 0})
    engine, computed = LocalEngine(network(), 2), []
    engine.network.model.get_input_embeddings().register_forward_hook(
        lambda _, ids, __: computed.append(ids[0].numel())
    )
    greedy = [asked(scope, "Answer.", temperature=0, seed=seed) for scope in ("a", "b") for seed in range(5)]
    read = [
        engine.network.prompt_tokens(one.messages) + list(reply.completion.token_ids[:-1])
        for one, reply in zip(greedy, replies(engine, greedy), strict=True)
    ]
    opening = len(engine.network.tokenizer.encode(f"<system>{OPENING.content}<end><user>"))
    assert sum(computed) == len(read[0]) + len(read[-1]) - opening


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5_text"])
def test_statistics_and_states_match_a_teacher_forced_pass_and_their_definitions(architecture):
    deep = {"num_hidden_layers": 9} if architecture == "llama" else {}
    engine, stock = LocalEngine(network(architecture, **deep), 2), network(architecture, **deep)
    first, *_, options = replies(engine)
    done, prompt = first.completion, stock.prompt_tokens(REQUESTS[0].messages)
    statistics, states = Inspector(stock).inspect(prompt, done.token_ids, done.text)
    assert done.token_statistics.model_dump() == pytest.approx(statistics.model_dump(), abs=2e-3)
    np.testing.assert_allclose(first.states, states, atol=5e-3, rtol=1e-3)

    answer = [token for token in done.token_ids if token != 256]
    plain = stock.model(torch.tensor([prompt + answer]), output_hidden_states=True)
    logits = plain.logits[0, len(prompt) - 1 : -1].double().numpy()
    p = scipy.special.softmax(logits, axis=1)
    chosen, entropy, top = p[range(len(answer)), answer], scipy.stats.entropy(p, axis=1), np.sort(logits)
    expected = [
        np.log(chosen).sum(),
        -np.log2(chosen).sum() / len(done.text.encode()),
        entropy[0],
        scipy.stats.gmean(chosen),
        (top[:, -1] - top[:, -2]).mean(),
        entropy.mean(),
        np.log(chosen).mean(),
        chosen.min(),
    ]
    assert list(statistics.model_dump().values()) == pytest.approx(expected, abs=1e-3)
    np.testing.assert_allclose(states[:, 1], plain.hidden_states[-4][0, [len(prompt) - 1, -1]], atol=1e-3)

    last = stock.model(torch.tensor([stock.prompt_tokens(REQUESTS[-1].messages)])).logits[0, -1]
    yes, no = (last[stock.tokenizer.encode(word)[0]] for word in "YN")
    assert options.completion.option_probabilities["Y"] == pytest.approx(1 / (1 + math.exp(no - yes)), abs=1e-3)


@pytest.mark.parametrize(("spread", "top_p"), [(3.0, 0.95), (0.3, 0.95), (1.0, 1.0)])
@pytest.mark.parametrize("device", DEVICES)
def test_sampling_follows_the_nucleus_of_transformers(spread, top_p, device):
    from transformers import TopPLogitsWarper

    logits = torch.randn(300, generator=torch.Generator().manual_seed(1)) * spread
    expected = TopPLogitsWarper(top_p)(None, logits[None] / 0.7)[0].double().softmax(0).numpy()
    draws = np.random.default_rng(0).random(30_000)
    sampling = Sampling(temperature=0.7, top_p=top_p, max_tokens=1)
    rows = torch.stack([-logits, logits]).to(device)
    counts = np.bincount(choose_tokens(rows, [1] * 30_000, [sampling] * 30_000, draws), minlength=300)
    assert not counts[expected == 0].any()
    assert scipy.stats.chisquare(counts[expected > 0], 30_000 * expected[expected > 0]).pvalue > 0.001


def test_a_prompt_over_the_cap_is_an_error_and_not_an_outcome():
    (error,) = ask_all(LocalEngine(network(), 1), [asked("one", "Answer.", max_input_tokens=10)])
    assert isinstance(error, PromptTooLong) and "max_input_tokens" in str(error)
