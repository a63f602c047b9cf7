import torch
from transformers.models.smolvlm import SmolVLMVisionConfig, SmolVLMVisionTransformer

from storybook.runtime.calibrated_matmul import InputStatistics
from storybook.writer.onnx_vision import OnnxVisionLayers, export_vision_layers


@torch.no_grad()
def test_graph_matches_transformers(tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "image_size": 32, "patch_size": 8}
    config = SmolVLMVisionConfig(**sizes, num_hidden_layers=2, num_attention_heads=2)
    tower, pixels = SmolVLMVisionTransformer(config).eval(), torch.randn(1, 3, 32, 32)
    statistics = {}
    for layer in tower.encoder.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.weight.normal_(std=0.1), layer.bias.normal_()
            statistics[layer] = InputStatistics(*torch.rand(2, layer.in_features) + 0.5)
    expected = tower(pixels).last_hidden_state
    export_vision_layers(tower, statistics, tmp_path / "vision.onnx")
    tower.encoder = OnnxVisionLayers(tmp_path / "vision.onnx")
    assert 0 < (tower(pixels).last_hidden_state - expected).norm() / expected.norm() < 0.04
