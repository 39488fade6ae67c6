"""Makes a GGUF file of a SmolLM2 model, since llama.cpp's package has no converter.

Usage: python convert.py REPOSITORY FILE
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


def add_shape(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_vocabulary(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    numbers = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(numbers, key=numbers.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if it in special else gguf.TokenType.NORMAL for it in tokens]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def add_weights(writer, config, path):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with gguf.utility.SafetensorsLocal(path) as tensors:
        for name, tensor in tensors.items():
            assert tensor.dtype == "BF16", name
            halves = tensor.mmap_bytes().view(np.uint16)
            weights = (halves.astype(np.uint32) << 16).view(np.float32).reshape(tensor.shape)
            # llama.cpp rotates neighbouring rows, where the original pairs a head's two halves.
            if count := heads.get(name.split(".")[-2]):
                by_half = weights.reshape(count, 2, -1, weights.shape[1])
                weights = by_half.swapaxes(1, 2).reshape(weights.shape)
            kind = np.float16 if weights.ndim == 2 else np.float32
            writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights.astype(kind))


def convert(repository, target):
    paths = [Path(hf_hub_download(repository, name)) for name in FILES]
    config, unfinished = json.loads(paths[0].read_bytes()), target.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    add_shape(writer, config)
    add_vocabulary(writer, paths[0].parent)
    add_weights(writer, config, paths[-1])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(target)


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
