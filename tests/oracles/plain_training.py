"""Fine-tuning DenseNet121 as one would write it with timm and Lightning alone."""

import os

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")

import albumentations
import pytorch_lightning as pl
import timm
import torch
from torch.utils.data import DataLoader, Dataset


class Patches(Dataset):
    def __init__(self, pixels, labels=None):
        self.pixels, self.labels = pixels, labels
        views = [] if labels is None else [albumentations.D4(), albumentations.RandomGamma((90, 110), p=1)]
        self.transform = albumentations.Compose([*views, albumentations.ToRGB(), albumentations.Normalize()], seed=0)

    def __len__(self):
        return len(self.pixels)

    def __getitem__(self, index):
        image = self.transform(image=self.pixels[index])["image"].transpose(2, 0, 1).copy()
        return image if self.labels is None else (image, self.labels[index])


class PlainClassifier(pl.LightningModule):
    def __init__(self, classes):
        super().__init__()
        self.network = timm.create_model("densenet121.tv_in1k", pretrained=True, num_classes=classes)

    def forward(self, images):
        return self.network(images)

    def training_step(self, batch, _):
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        optimiser = torch.optim.AdamW(self.parameters(), 3e-4)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, self.trainer.estimated_stepping_batches)
        return [optimiser], [{"scheduler": schedule, "interval": "step"}]


class PlainTuner:
    """timm with plain Lightning, training all layers in float32."""

    def __init__(self, pixels, epochs, accelerator="cpu"):
        self.pixels, self.options = pixels, {"max_epochs": epochs, "accelerator": accelerator, "devices": 1}
        self.workers = 0 if accelerator == "cpu" else 4

    def fit(self, rows, labels, classes, title=None):
        model = PlainClassifier(int(classes))
        loader = DataLoader(
            Patches(self.pixels[rows], labels), 32, True, num_workers=self.workers, persistent_workers=self.workers > 0
        )
        pl.Trainer(barebones=True, **self.options).fit(model, loader)
        return model

    def logits(self, model, rows):
        batches = pl.Trainer(barebones=True, **self.options).predict(model, DataLoader(Patches(self.pixels[rows]), 32))
        return torch.cat(batches).numpy()
