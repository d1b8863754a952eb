"""Train a small detector, and score every epoch. It also runs under `torchrun`."""

import os

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import truthset as ts
from truthset.evaluators import DetectionEvaluator

SIDE = 24


def squares(count: int) -> TensorDataset:
    """Noisy images with one square each, which is dim at night."""
    corners, sides = torch.randint(0, 12, (count, 2)), torch.randint(7, 12, (count, 1))
    boxes, at_night = torch.cat([corners, corners + sides], dim=1), torch.rand(count) < 0.3
    images = 0.2 * torch.randn(count, 1, SIDE, SIDE)
    for image, (left, top, right, bottom), is_dim in zip(images, boxes, at_night, strict=True):
        image[:, top:bottom, left:right] += 0.3 if is_dim else 1
    return TensorDataset(images, boxes.float(), at_night, torch.arange(count))


def loader(data: TensorDataset) -> DataLoader:
    sampler = DistributedSampler(data) if distributed.is_initialized() else None
    return DataLoader(data, batch_size=32, sampler=sampler)


def find_boxes(model: nn.Module, images: torch.Tensor) -> torch.Tensor:
    centres, sizes = (SIDE * model(images).sigmoid()).split(2, dim=1)
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1)


def as_dicts(boxes: torch.Tensor) -> list[dict]:
    """torchvision's form, with one box in each image."""
    return [{"boxes": box[None], "labels": [1], "scores": [1.0]} for box in boxes]


def main() -> None:
    torch.manual_seed(0)
    training, validation = loader(squares(1500)), loader(squares(201))
    model = nn.Sequential(
        nn.Conv2d(1, 8, 5, stride=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(800, 64),
        nn.ReLU(),
        nn.Linear(64, 4),
    )
    if distributed.is_initialized():
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    metric = ts.Accumulator(
        DetectionEvaluator(),
        classes={1: "square"},
        box_format="xyxy",
        store=ts.Store(),
        model="small-detector",
        tests="squares",
    )

    for epoch in range(4):
        for images, boxes, _, _ in training:
            optimizer.zero_grad()
            nn.functional.l1_loss(find_boxes(model, images), boxes).backward()
            optimizer.step()

        with torch.no_grad():
            for images, boxes, at_night, ids in validation:
                predictions, targets = as_dicts(find_boxes(model, images)), as_dicts(boxes)
                metric.update(predictions, targets, ids=ids, metadata={"night": at_night})
        numbers = metric.compute(step=epoch, tags={"lr": 0.003})
        metric.reset()

        if metric.evaluation is not None:  # Only rank 0 has it.
            night = metric.evaluation.where("night").metrics["map"]
            print(
                f"epoch {epoch}: mAP {numbers['map']:.3f} on {len(metric.evaluation)} images, "
                f"{night:.3f} at night"
            )


if __name__ == "__main__":
    if "RANK" in os.environ:
        distributed.init_process_group("gloo")
    main()
    if distributed.is_initialized():
        distributed.destroy_process_group()
