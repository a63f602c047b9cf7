"""The SQ-Adapter's loss: denoise a page's image, conditioned on its text and the book's images."""

from collections.abc import Sequence
from random import Random
from typing import Any

import torch
from torch import Tensor, nn

from storybook.illustrator.sq_adapter import SQAdapter, build_conditioning

DROPOUT_PROBABILITY = 0.05


class Denoiser(nn.Module):
    """A frozen UNet with a new, trainable SQ-Adapter."""

    def __init__(self, unet: Any, embedding_size: int) -> None:
        super().__init__()
        # checkpoint.pt depends on the names and the order of these attributes.
        self.unet = unet.requires_grad_(False)
        self.adapter = SQAdapter(unet, embedding_size)

    def encode_conditioning(self, text_embeddings: Tensor, contexts: Sequence[Tensor]) -> Any:
        """Return `encoder_hidden_states`. Each context is [image_count, embedding_size]."""
        embeddings = nn.utils.rnn.pad_sequence(list(contexts), batch_first=True)
        lengths = torch.tensor([len(context) for context in contexts])
        mask = (torch.arange(embeddings.shape[1]) < lengths[:, None]).to(embeddings.device)
        return build_conditioning(text_embeddings, self.adapter(embeddings, mask))


def compute_denoising_loss(
    unet: Any, scheduler: Any, latents: Tensor, conditioning: Any, rngs: Sequence[torch.Generator]
) -> Tensor:
    """Return each example's mean squared error. `rngs` has one generator, or one per example."""
    noise_chunks, timestep_chunks = [], []
    for chunk, rng in zip(latents.chunk(len(rngs)), rngs, strict=True):
        noise_chunks.append(torch.randn(chunk.shape, generator=rng))
        timestep_count = scheduler.config.num_train_timesteps
        timestep_chunks.append(torch.randint(timestep_count, (len(chunk),), generator=rng))
    noise = torch.cat(noise_chunks).to(latents)
    timesteps = torch.cat(timestep_chunks).to(latents.device)
    noisy_latents = scheduler.add_noise(latents, noise, timesteps)
    prediction: Tensor = unet(noisy_latents, timesteps, conditioning).sample
    target: Tensor = noise
    if scheduler.config.prediction_type == "v_prediction":
        target = scheduler.get_velocity(latents, noise, timesteps)
    return (prediction.float() - target).square().mean((1, 2, 3))


def sample_context_images(indices: list[int], max_count: int, rng: Random) -> list[int]:
    """Return a sorted sample of 1 to `max_count` of `indices`."""
    return sorted(rng.sample(indices, rng.randint(1, min(max_count, len(indices)))))


def sample_condition_mask(rng: Random) -> tuple[bool, bool]:
    """Return (use_text, use_images). Each case but (True, True) has DROPOUT_PROBABILITY."""
    masks = [(False, True), (True, False), (False, False), (True, True)]
    return rng.choices(masks, [DROPOUT_PROBABILITY] * 3 + [1 - 3 * DROPOUT_PROBABILITY])[0]
