"""Region proposals: bounding boxes of the masks that SAM predicts from a grid of points."""

from pathlib import Path

import torch
from PIL import Image
from torchvision.ops import masks_to_boxes, nms
from transformers import AutoProcessor, SamModel

from storybook.runtime.pretrained import load_pretrained

Box = tuple[int, int, int, int]

MIN_PREDICTED_IOU = 0.88
AREA_FRACTION_RANGE = (0.02, 0.8)
_POINTS_PER_SIDE = 8
_POINT_BATCH_SIZE = 16
_NMS_IOU_THRESHOLD = 0.5


class RegionProposer:
    def __init__(self, model_directory: Path, device: torch.device) -> None:
        self._processor = AutoProcessor.from_pretrained(model_directory)
        self._model = load_pretrained(SamModel, model_directory, device, torch.float32)

    @torch.inference_mode()
    def propose_boxes(self, image: Image.Image, max_count: int) -> list[Box]:
        """Return at most `max_count` boxes within AREA_FRACTION_RANGE, largest first."""
        boxes, iou_scores = self._predict_boxes(image)
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(1) / (image.width * image.height)
        min_area, max_area = AREA_FRACTION_RANGE
        is_valid = (iou_scores > MIN_PREDICTED_IOU) & (areas > min_area) & (areas < max_area)
        # Area is the NMS score, so an object suppresses its parts.
        indices = nms(boxes[is_valid], areas[is_valid], _NMS_IOU_THRESHOLD)[:max_count]
        return [tuple(box) for box in boxes[is_valid][indices].int().tolist()]

    def _predict_boxes(self, image: Image.Image) -> tuple[torch.Tensor, torch.Tensor]:
        offsets = [(index + 0.5) / _POINTS_PER_SIDE for index in range(_POINTS_PER_SIDE)]
        grid = [[[x * image.width, y * image.height]] for x in offsets for y in offsets]
        inputs = self._processor(images=image, input_points=[grid], return_tensors="pt")
        device = self._model.device
        embeddings = self._model.get_image_embeddings(inputs["pixel_values"].to(device))
        boxes, iou_scores = [], []
        for points in inputs["input_points"].float().split(_POINT_BATCH_SIZE, dim=1):
            outputs = self._model(image_embeddings=embeddings, input_points=points.to(device))
            (masks,) = self._processor.post_process_masks(
                outputs.pred_masks.cpu(), inputs["original_sizes"], inputs["reshaped_input_sizes"]
            )
            masks = masks.flatten(0, 1)
            is_nonempty = masks.flatten(1).any(1)
            boxes.append(masks_to_boxes(masks[is_nonempty]))
            iou_scores.append(outputs.iou_scores.cpu().flatten()[is_nonempty])
        return torch.cat(boxes), torch.cat(iou_scores)
