"""Compares the untrained SQ-Adapter with diffusers' IP-Adapter, both in fp32."""

import gc

import numpy as np
import torch

from benchmarks.pictures import build_reference_options, build_reference_pipeline
from storybook.illustrator.components import read_image
from storybook.illustrator.interface import IllustrationRequest
from storybook.illustrator.model_files import download_stable_diffusion
from storybook.illustrator.stable_diffusion import SQIllustrator


@torch.inference_mode()
def assert_equals_ip_adapter(settings, photo):
    cpu = torch.device("cpu")
    files = download_stable_diffusion(settings, tiny_vae=False)
    illustrator = SQIllustrator(files, None, cpu, torch.float32)
    image = illustrator.draw(IllustrationRequest("page", "A cat", "photos", 3, (photo,)))
    tokens = illustrator.style_tokens.get_tokens((photo,))
    del illustrator
    gc.collect()

    pipeline = build_reference_pipeline(settings, cpu)
    embedding, _ = pipeline.encode_image(read_image(photo), cpu, 1)
    torch.testing.assert_close(tokens, pipeline.unet.encoder_hid_proj([embedding[None]])[0][0])
    expected = pipeline(
        "A cat", ip_adapter_image=read_image(photo), **build_reference_options(3)
    ).images[0]
    assert np.asarray(expected).std() > 10
    assert np.abs(np.asarray(image, int) - np.asarray(expected, int)).max() <= 1
