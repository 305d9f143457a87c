"""Encoders with random weights, saved by transformers."""

import torch
import transformers
from transformers.models.whisper import modeling_whisper


def write_whisper(directory, seed=0, architecture="WhisperForConditionalGeneration", **options):
    torch.manual_seed(seed)
    sizes = {"encoder_layers": 3, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 8}
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    config = transformers.WhisperConfig(d_model=16, init_std=0.2, **sizes | heads | options)
    getattr(modeling_whisper, architecture)(config).save_pretrained(directory)
    return directory


def write_wav2vec2(directory, family, stable_layer_norm=False, **options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "intermediate_size": 32}
    config = transformers.AutoConfig.for_model(
        family,
        num_attention_heads=2,
        conv_dim=[8] * 7,
        do_stable_layer_norm=stable_layer_norm,
        **sizes | options,
    )
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=True).save_pretrained(directory)
    return directory
