"""Downloads a Llama-style model with bfloat16 weights and converts it for llama.cpp: to_gguf.py NAME OUT.gguf

llama.cpp's own converter needs torch, and is not in its package.
"""

import json
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

# They are installed only in the environment that `make local-model` makes for this script.
gguf, hub, numpy = map(import_module, ("gguf", "huggingface_hub", "numpy"))


def describe(writer: Any, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def add_tokenizer(writer: Any, tokenizer: dict[str, Any], chat_template: str) -> None:
    numbers, special = tokenizer["model"]["vocab"], {token["id"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(numbers, key=numbers.get))
    writer.add_token_types([kinds.CONTROL if number in special else kinds.NORMAL for number in range(len(numbers))])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat_template)


def tensors(file: Path, config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    data = memoryview(file.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    index = json.loads(bytes(data[8:start]))
    index.pop("__metadata__", None)
    heads_of = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, entry in index.items():
        first, last = entry["data_offsets"]
        # A bfloat16 is the upper half of a float32.
        halves = numpy.frombuffer(data[start + first : start + last], "<u2")
        values = (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])
        if heads := heads_of.get(name.split(".")[-2]):
            # llama.cpp pairs the rows of a head differently for its rotary embedding.
            values = values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        yield name, values


def main(model: str, out: Path) -> None:
    config, tokenizer, options = (
        json.loads(Path(hub.hf_hub_download(model, f"{name}.json")).read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    unfinished = out.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    describe(writer, config)
    add_tokenizer(writer, tokenizer, options["chat_template"])
    names, eight_bits = (
        gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"]),
        gguf.GGMLQuantizationType.Q8_0,
    )
    for name, values in tensors(Path(hub.hf_hub_download(model, "model.safetensors")), config):
        renamed = names.get_name(name, try_suffixes=(".weight",))
        if values.ndim == 1:
            writer.add_tensor(renamed, values)
        else:
            writer.add_tensor(renamed, gguf.quantize(values, eight_bits), raw_dtype=eight_bits)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(out)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
