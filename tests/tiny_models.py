"""Real architectures with a few random weights, and a tokenizer of single bytes."""

import tokenizers
import torch
import transformers

WINDOW = 12
TEMPLATE = "{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>{% endfor %}<assistant>"
MIXED = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"] * 2}
ARCHITECTURES = {
    "llama": {},
    "mistral": {"sliding_window": WINDOW},
    "phi3": {"sliding_window": WINDOW},
    "qwen2": {"use_sliding_window": True, **MIXED},
    "qwen3": {},
    "smollm3": {"no_rope_layer_interval": 2},
    "granite": {
        "attention_multiplier": 0.2,
        "residual_multiplier": 0.22,
        "embedding_multiplier": 12.0,
        "logits_scaling": 2.0,
    },
    "gemma3_text": MIXED,
    "gemma4_text": {
        **MIXED,
        "global_head_dim": 16,
        "num_kv_shared_layers": 2,
        "vocab_size_per_layer_input": 257,
        "hidden_size_per_layer_input": 8,
    },
    "gemma2": {**MIXED, "attn_logit_softcapping": 0.5},
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "full_attention"] * 2,
        **{f"linear_{part}_head_dim": 8 for part in ("key", "value")},
        **{f"linear_num_{part}_heads": 2 for part in ("key", "value")},
    },
}


def tiny_tokenizer():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    core = tokenizers.Tokenizer(tokenizers.models.BPE({symbol: at for at, symbol in enumerate(alphabet)}, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>", chat_template=TEMPLATE)


def tiny_model(architecture, **changes):
    sizes = {"vocab_size": 257, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 4, "head_dim": 8}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 4096}
    tokens = {"eos_token_id": 256, "pad_token_id": 256, "bos_token_id": None, "tie_word_embeddings": False}
    settings = sizes | heads | tokens | {"initializer_range": 0.3} | ARCHITECTURES[architecture] | changes
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(architecture, **settings))
    for name, weight in model.named_parameters():
        if name.endswith("norm.weight"):  # they start all alike
            weight.data += torch.rand_like(weight) * 0.4 - 0.2
    return model.eval()
