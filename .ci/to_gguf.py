"""Convert a SmolLM2 model to an 8-bit GGUF file, for the tests that run on llama.cpp.

Usage: python to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct model.gguf
It needs the packages gguf and huggingface_hub.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy
from huggingface_hub import hf_hub_download

EIGHT_BITS = gguf.GGMLQuantizationType.Q8_0


def read_json(model, name):
    return json.loads(Path(hf_hub_download(model, name)).read_bytes())


def add_shape(writer, config):
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer, model, config):
    tokenizer = read_json(model, "tokenizer.json")
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    kinds = [gguf.TokenType.NORMAL] * len(vocabulary)
    for token in tokenizer["added_tokens"]:
        kinds[token["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(kinds)
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read_json(model, "tokenizer_config.json")["chat_template"])


def tensors(model):
    """Each tensor's name and values. NumPy has no bfloat16, which is the upper half of a float32."""
    content = Path(hf_hub_download(model, "model.safetensors")).read_bytes()
    data_start = 8 + int.from_bytes(content[:8], "little")
    for name, entry in json.loads(content[8:data_start]).items():
        if name == "__metadata__":
            continue
        assert entry["dtype"] == "BF16"
        start, end = entry["data_offsets"]
        halves = numpy.frombuffer(content[data_start + start : data_start + end], "<u2")
        yield name, (halves.astype(numpy.uint32) << 16).view(numpy.float32).reshape(entry["shape"])


def add_tensors(writer, model, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, values in tensors(model):
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp interleaves the two halves of each head's rotary embedding.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        new_name = names.get_name(name, try_suffixes=(".weight",))
        if values.ndim == 1:
            writer.add_tensor(new_name, values)
        else:
            writer.add_tensor(new_name, gguf.quantize(values, EIGHT_BITS), raw_dtype=EIGHT_BITS)


def convert(model, path):
    config = read_json(model, "config.json")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name(model)
    add_shape(writer, config)
    add_tokenizer(writer, model, config)
    add_tensors(writer, model, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*sys.argv[1:])
