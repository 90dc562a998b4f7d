"""A real llama.cpp server on a loopback port, with a real SmolLM2 model.

    with llama_server() as url: ...
    python tests/llama_server.py HuggingFaceTB/SmolLM2-360M-Instruct 8080 [--weights F32] [llama-server's options]

`llama-server` comes from PATH or from $LLAMA_SERVER. The weights are converted to GGUF once and cached.
"""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISIONS = {
    SMALL: "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "HuggingFaceTB/SmolLM2-360M-Instruct": "a10cc1512eabd3dde888204e902eca88bddb4951",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": "31b70e2e869a7173562077fd711b654946d38674",
}


def snapshot(repo=SMALL):
    from huggingface_hub import hf_hub_download

    names = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json")
    files = [hf_hub_download(repo, name, revision=REVISIONS[repo]) for name in (*names, "model.safetensors")]
    return Path(files[0]).parent


def gguf_file(repo, weights):
    import pooch

    path = Path(pooch.os_cache("stepworth-tests")) / f"{REVISIONS[repo]}.{weights.lower()}.gguf"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        _convert(snapshot(repo), partial, weights)
        partial.replace(path)
    return path


def _convert(folder, target, weights):
    import gguf
    from safetensors.torch import load_file

    config = json.loads((folder / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        values = tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring pairs where transformers rotates the two halves of a head.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType[weights if values.ndim == 2 else "F32"]
        renamed = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(renamed, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _healthy(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@contextmanager
def llama_server(repo=SMALL, *, port=None, slots=2, context=8192, threads=1, weights="Q8_0", options=()):
    """Yields the address, ending in /v1. `context` is for each slot."""
    program = os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")
    if not program:
        pytest.skip("needs llama-server (conda-forge's llama.cpp) on PATH or in $LLAMA_SERVER")
    port = port or free_port()
    command = [program, "--model", gguf_file(repo, weights), "--alias", repo, "--host", "127.0.0.1", "--port", port]
    command += ["--parallel", slots, "--ctx-size", slots * context, "--threads", threads, "--no-webui", *options]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while not _healthy(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"llama-server did not start:\n{log.read()[-2000:].decode()}")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("repo", choices=REVISIONS)
    parser.add_argument("port", type=int)
    parser.add_argument("--weights", choices=["Q8_0", "F16", "BF16", "F32"], default="Q8_0")
    parser.add_argument("--slots", type=int, default=2)
    given, others = parser.parse_known_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), llama_server(**vars(given), threads=2, options=others) as url:
        print(url, flush=True)
        signal.pause()
