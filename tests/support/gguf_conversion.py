"""Converts a SmolVLM checkpoint to the two GGUF files that llama-server loads."""

import json

import gguf
from safetensors.torch import load_file


def convert_smolvlm(source, model_path, projector_path):
    config = json.loads((source / "config.json").read_bytes())
    tensors = load_file(source / "model.safetensors")
    _write_language_model(source, config["text_config"], tensors, model_path)
    _write_projector(config, tensors, projector_path)


def _write_language_model(source, config, tensors, path):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_tokenizer(writer, source)
    text_tensors = {}
    for name, tensor in tensors.items():
        if name.startswith(("model.text_model.", "lm_head.")):
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                # llama.cpp rotates adjacent pairs, and transformers the two halves of a head.
                halves = tensor.unflatten(0, (-1, 2, config["head_dim"] // 2))
                tensor = halves.transpose(1, 2).flatten(0, 2)
            text_tensors[name.replace("text_model.", "")] = tensor
    _write_tensors(writer, gguf.MODEL_ARCH.LLAMA, text_tensors)


def _add_tokenizer(writer, source):
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    special_ids = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    token_ids = tokenizer["model"]["vocab"] | special_ids
    tokens = sorted(token_ids, key=token_ids.get)
    control, normal = gguf.TokenType.CONTROL, gguf.TokenType.NORMAL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([control if token in special_ids else normal for token in tokens])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)


def _write_projector(config, tensors, path):
    """Halve the input resolution, which makes encoding an image over four times faster."""
    vision_config = config["vision_config"]
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
    writer.add_vision_projector_scale_factor(config["scale_factor"])
    writer.add_vision_image_size(vision_config["image_size"] // 2)
    writer.add_vision_preproc_image_size(vision_config["image_size"] // 2)
    writer.add_vision_patch_size(vision_config["patch_size"])
    writer.add_vision_embedding_length(vision_config["hidden_size"])
    writer.add_vision_feed_forward_length(vision_config["intermediate_size"])
    writer.add_vision_block_count(vision_config["num_hidden_layers"])
    writer.add_vision_head_count(vision_config["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(vision_config["layer_norm_eps"])
    writer.add_vision_use_gelu(True)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    prefixes = ("model.vision_model.", "model.connector.")
    vision_tensors = {name: tensor for name, tensor in tensors.items() if name.startswith(prefixes)}
    name = "model.vision_model.embeddings.position_embedding.weight"
    grid_size = vision_config["image_size"] // vision_config["patch_size"]
    vision_tensors[name] = tensors[name].unflatten(0, (grid_size, -1))[::2, ::2].flatten(0, 1)
    _write_tensors(writer, gguf.MODEL_ARCH.MMPROJ, vision_tensors)


def _write_tensors(writer, architecture, tensors):
    name_map = gguf.get_tensor_name_map(architecture, n_blocks=32)
    for name, tensor in tensors.items():
        array = tensor.float().numpy()
        writer.add_tensor(name_map.get_name(name, try_suffixes=(".weight", ".bias")), array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
