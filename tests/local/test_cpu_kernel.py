import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
import scipy.special
import torch

from stepworth.engines.local import cpu_arrays, cpu_attention, cpu_kernel
from stepworth.engines.local.cpu_product import WideningLinear

pytestmark = [pytest.mark.xdist_group("torch"), pytest.mark.slow]
ROWS, SLOTS = 45, 500


def both_ways(width, group, spread=1.0, dtype=torch.float32, threads=1):
    """Random blocks and windows, by the kernel and by the definition in float64. Slot 0 is never read."""
    rng = np.random.default_rng(width)
    query = torch.tensor(rng.normal(size=(ROWS, 2, group, width))).to(dtype)
    stored = torch.tensor(rng.normal(size=(2, 2, SLOTS, width))).to(dtype)
    stored[:, :, 0] = torch.nan
    slots, positions = 1 + rng.permutation(SLOTS - 1), np.float32(rng.integers(0, 50, SLOTS - 1))
    cuts = [0, 400, *sorted(rng.integers(400, SLOTS - 1, 8)), SLOTS - 1]
    rows = [(0, ROWS), *(sorted(rng.integers(0, ROWS + 1, 2)) for _ in cuts[2:])]
    blocks = np.array([(*own, cuts[at], cuts[at + 1]) for at, own in enumerate(rows)])
    seen = np.float32(rng.integers(10, 40, (ROWS, 1)) + np.array([-8, 4]))
    found = np.empty(query.shape, np.float32)
    cpu_kernel.attend(*cpu_attention.as_words(query, *stored), spread, blocks, slots, positions, seen, found, threads)

    visible = np.zeros((ROWS, len(slots)), bool)
    for first_row, last_row, first_key, last_key in blocks:
        visible[first_row:last_row, first_key:last_key] = True
    visible &= (seen[:, :1] < positions) & (positions < seen[:, 1:])
    keys, values = stored.double().numpy()[:, :, slots]
    products = np.einsum("rhgw,hkw->rhgk", query.double().numpy(), keys)
    scores = np.where(visible[:, None, None], products * spread * np.log(2), -np.inf)
    return found, np.einsum("rhgk,hkw->rhgw", scipy.special.softmax(scores, -1), values)


@pytest.mark.parametrize(("width", "group"), [(1, 1), (8, 7), (64, 3), (100, 1), (512, 2)])
@pytest.mark.parametrize("spread", [0.1, 300])
def test_it_follows_the_definition_even_where_scores_would_overflow(width, group, spread):
    np.testing.assert_allclose(*both_ways(width, group, spread), atol=1e-4 * spread, rtol=0)


def test_the_number_of_threads_changes_nothing():
    alone, exact = both_ways(16, 23)
    np.testing.assert_allclose(alone, exact, atol=1e-5)
    np.testing.assert_array_equal(alone, both_ways(16, 23, threads=4)[0])


def test_float16_keys_are_read_exactly():
    np.testing.assert_allclose(*both_ways(64, 2, 0.1, torch.float16), atol=2e-6, rtol=0)


@pytest.mark.parametrize(("width", "group"), [(2, 1), (8, 7), (64, 3), (100, 1), (512, 2)])
@pytest.mark.parametrize("spread", [0.1, 300])
def test_bfloat16_errs_by_no_more_than_the_rounding_of_its_weights_and_without_bias(width, group, spread):
    found, exact = both_ways(width, group, spread, torch.bfloat16)
    np.testing.assert_allclose(found, exact, atol=2**-8 * 2 + 1e-4 * spread, rtol=0)
    assert (found * exact).sum() / (exact**2).sum() == pytest.approx(1, abs=5e-4)


def test_a_head_that_is_too_wide_is_refused():
    with pytest.raises(ValueError, match="too wide"):
        both_ways(cpu_kernel.WIDEST_HEAD + 1, 1)


@pytest.mark.parametrize("rows", [0, 1, 6, 7, 400])
@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (48, 70), (512, 32), (700, 129)])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_widening_layer_gives_the_product_of_its_rounded_weights(rows, inputs, outputs, threads):
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    layer = torch.nn.Linear(inputs, outputs, bias=outputs % 2 == 0).bfloat16().requires_grad_(False)
    given = torch.randn(1, rows, inputs)
    found = WideningLinear(layer)(given)
    torch.testing.assert_close(found, layer.double()(given.double()).float(), atol=1e-5, rtol=0)


def test_the_kernels_keep_to_torchs_threads_whichever_thread_calls_them():
    def counts():
        torch.set_num_threads(1)
        return cpu_arrays.share_threads(), numba.get_num_threads(), torch.get_num_threads()

    with ThreadPoolExecutor(1) as other:
        assert counts() == other.submit(counts).result() == (1, 1, 1)


def test_it_compiles_for_a_processor_without_wide_vectors(tmp_path):
    check = "import test_cpu_kernel as t; assert t.cpu_kernel.LANES == 8; "
    check += "t.np.testing.assert_allclose(*t.both_ways(64, 3, 0.1, t.torch.bfloat16), atol=2e-6)"
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", check], cwd=Path(__file__).parent, env=os.environ | plain, check=True)
