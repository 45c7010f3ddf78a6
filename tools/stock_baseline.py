#!/usr/bin/env python3
"""mmsurg's work, done the plain way on stock parts: the baseline for every speed ratio.

It prints one JSON line, and needs nothing from mmsurg. It times, and is no reference for results.
"""

import sys
import types
from argparse import Namespace
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks import common

DEVICE = torch.device(common.device())
K, DIM, CLASSES = 25, 384, 10
SSM_WIDTH, PHASES = 768, 7


def import_mmaction() -> None:
    """Step around what fails to import: two parts of the mmaction2 wheel, and torch-geometric."""
    vars(torch.jit).setdefault("script", lambda given: given)
    for name in ("localizers", "multimodal"):
        sys.modules[f"mmaction.models.{name}"] = types.ModuleType(name)
    from mmaction.utils import register_all_modules

    register_all_modules()


class ClipPairs(torch.utils.data.Dataset):
    """Two pre-cut 3 s clips a sample: decode, resize, RandAugment, resize."""

    def __init__(self, length: int, clips: Path | None) -> None:
        from mmaction.datasets.transforms import DecordDecode, DecordInit, Resize
        from torchvision.transforms.v2 import RandAugment

        self.length, self.files = length, common.find_clips(clips).short
        self.open, self.decode = DecordInit(), DecordDecode()
        self.short_side, self.square = Resize((-1, 256)), Resize((224, 224), keep_ratio=False)
        self.augment = RandAugment(
            num_ops=2, magnitude=21
        )  # 4 operations at p = 0.5, level 7 of 10

    def __len__(self) -> int:
        return self.length

    def clip(self, file: Path) -> Tensor:
        item = self.open(dict(filename=str(file), modality="RGB"))
        item = self.short_side(self.decode(dict(item, frame_inds=np.arange(8) * 8)))
        frames = self.augment(torch.from_numpy(np.stack(item["imgs"])).permute(0, 3, 1, 2))
        item["imgs"] = list(frames.permute(0, 2, 3, 1).contiguous().numpy())
        return torch.from_numpy(np.stack(self.square(item)["imgs"])).permute(3, 0, 1, 2)

    def __getitem__(self, _: int) -> Tensor:
        return torch.stack([self.clip(self.files[0]), self.clip(self.files[-1])])


class StateModel(nn.Module):
    """ViT-S, Sinkhorn clustering, a sparse GATv2 graph built per sample, and the decoder."""

    def __init__(self) -> None:
        from mmaction.models.backbones.vit_mae import VisionTransformer
        from torch_geometric.nn import GATv2Conv

        super().__init__()
        self.vit = VisionTransformer(
            embed_dims=DIM, depth=12, num_heads=6, num_frames=8, return_feat_map=True
        )
        self.vit.blocks[-1].attn.attn_drop.register_forward_hook(self.keep_attention)
        self.project = nn.Linear(DIM, 256)
        self.gat = GATv2Conv(256, 64, heads=4, residual=True)
        self.embed = nn.Linear(K * 256, CLASSES * 128)
        self.classify = nn.Linear(128, 4)

    def keep_attention(self, module: nn.Module, inputs: Any, attention: Tensor) -> None:
        self.attention = attention.detach()

    def encode(self, clip: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tokens = self.vit(clip).flatten(2).mT
        with torch.no_grad():
            mass = self.attention.float().mean(1).amax(1).softmax(-1)
            seeds = tokens.gather(1, mass.multinomial(K)[..., None].expand(-1, -1, DIM))
            score = (tokens @ F.normalize(seeds, dim=-1).mT).float()
            plan = ((score - score.min()) / (score.max() - score.min())).exp()
            for _ in range(3):
                plan = plan * (mass / plan.sum(2))[..., None]
                plan = plan / plan.sum(1, keepdim=True)
        return tokens, plan.mT @ tokens, plan.argmax(-1)

    def graph(self, centroids: Tensor) -> Tensor:
        from torch_geometric.data import Batch, Data

        unit = F.normalize(centroids.detach().float(), dim=-1)
        adjacency = (-torch.cdist(unit, unit) / 0.05).softmax(-1) > 0.02
        nodes = self.project(centroids)
        batch = Batch.from_data_list(
            [Data(x, a.nonzero().T) for x, a in zip(nodes, adjacency, strict=True)]
        )
        return F.elu(self.gat(batch.x, batch.edge_index)).view(len(nodes), -1)

    def decode(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.embed((self.graph(first) + self.graph(second)) / 2).view(-1, CLASSES, 128)
        return embedding, self.classify(embedding.relu())


class TeacherStudent(nn.Module):
    def __init__(self) -> None:
        from geomloss import SamplesLoss

        super().__init__()
        self.teacher, self.student = StateModel().requires_grad_(False), StateModel()
        self.actdyn = nn.Sequential(nn.Linear(DIM, 2048), nn.ELU(), nn.Linear(2048, K))
        self.gru, self.readout = nn.GRU(DIM, 1024, batch_first=True), nn.Linear(1024, DIM)
        self.emd = SamplesLoss("sinkhorn", p=2, blur=0.01, backend="tensorized")

    def forward(self, pairs: Tensor) -> Tensor:
        current, future = ((pairs.float() - 120) / 58).unbind(1)
        with torch.no_grad():
            now, z_now, id_now = self.teacher.encode(current)
            later, z_later, id_later = self.teacher.encode(future)
            soft_embedding, soft_logits = self.teacher.decode(z_now, z_later)
            weight, match = (F.normalize(now, dim=-1) @ F.normalize(later, dim=-1).mT).topk(3)
            cell = id_now[..., None] * K + id_later.gather(1, match.flatten(1)).view_as(match)
            target = torch.zeros(len(pairs), K * K, device=pairs.device)
            target.scatter_add_(1, cell.flatten(1), weight.float().softmax(-1).flatten(1))
            target = F.normalize(target.view(-1, K, K), p=1, dim=-1)
        tokens, z, _ = self.student.encode(current)
        transition = self.actdyn(z).float().softmax(-1)
        z_next = transition @ z + z
        embedding, logits = self.student.decode(z, z_next)
        step, steps = tokens.unflatten(1, (4, -1)).mean(2), list[Tensor]()
        _, state = self.gru(step)
        step = step[:, -1:]
        for _ in range(4):
            out, state = self.gru(step, state)
            steps.append(step := self.readout(out))
        labels = torch.randint(4, (len(pairs) * CLASSES,), device=pairs.device)
        with torch.autocast(DEVICE.type, enabled=False):
            emd = self.emd(transition, target).mean()
        return (
            F.cross_entropy(logits.flatten(0, 1), labels)
            + emd
            + 0.5 * F.smooth_l1_loss(z_next, z_later)
            + 0.7 * F.smooth_l1_loss(torch.cat(steps, 1), later.unflatten(1, (4, -1)).mean(2))
            + F.l1_loss(embedding, soft_embedding)
            + F.l1_loss((logits / 0.3).softmax(-1), (soft_logits / 0.3).softmax(-1))
        )


class MixerHIDSSM(nn.Module):
    """On transformers' Mamba2Mixer, which has no segment resets or exact hold to pay for."""

    def __init__(self, scan: str | None) -> None:
        from transformers.models.mamba2.modeling_mamba2 import Mamba2Config, Mamba2Mixer

        super().__init__()
        config = Mamba2Config(
            hidden_size=SSM_WIDTH, num_heads=24, head_dim=64, state_size=64, n_groups=1
        )
        mixers = [Mamba2Mixer(config, 0) for _ in range(8)]
        if DEVICE.type == "cuda" and scan != "torch" and find_spec("mamba_ssm"):
            from mamba_ssm import Mamba2

            mixers = [Mamba2(SSM_WIDTH, d_state=64, use_mem_eff_path=False) for _ in mixers]
        self.blocks = nn.ModuleList(nn.Sequential(nn.RMSNorm(SSM_WIDTH), m) for m in mixers)
        self.propose, self.fuse, self.classify, self.progress = (
            nn.Sequential(
                nn.RMSNorm(SSM_WIDTH),
                nn.Linear(SSM_WIDTH, SSM_WIDTH),
                nn.GELU(),
                nn.Linear(SSM_WIDTH, outputs),
            )
            for outputs in (PHASES, SSM_WIDTH, PHASES, 1)
        )

    def through(self, x: Tensor, *blocks: int) -> Tensor:
        for index in blocks:
            x = x + self.blocks[index](x)
        return x

    def forward(self, x: Tensor) -> Tensor:
        place = torch.arange(x.shape[1], device=x.device) * PHASES / x.shape[1]
        proposals, x = self.propose(self.through(x, 0, 1, 2)), self.through(x, 3)
        x = self.through(x + self.fuse(x), 4, 5, 6, 7)
        return (
            F.cross_entropy(proposals[0], place.long())
            + 0.7 * F.cross_entropy(self.classify(x)[0], place.long())
            + 0.3 * F.mse_loss(self.progress(x).flatten().float().sigmoid(), place.frac())
        )


def autocast(precision: str) -> torch.autocast:
    dtype = torch.float16 if precision == "fp16" else torch.bfloat16
    return torch.autocast(DEVICE.type, dtype, enabled=precision != "fp32")


def make_student_step(precision: str) -> Callable[[Tensor], float]:
    model = TeacherStudent().to(DEVICE)
    trained = [p for p in model.parameters() if p.requires_grad]
    return make_train_step(model, torch.optim.AdamW(trained, 1e-4, weight_decay=0.05), precision)


def make_train_step(model: nn.Module, optimizer: Any, precision: str) -> Callable[[Tensor], float]:
    trained = optimizer.param_groups[0]["params"]
    scaler = torch.amp.GradScaler(DEVICE.type, enabled=precision == "fp16")

    def train_step(inputs: Tensor) -> float:
        with autocast(precision):
            loss = model(inputs.to(DEVICE))
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(trained, 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        return loss.item()

    return train_step


def loader(args: Namespace) -> float:
    """Clip pairs a second from one core."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    pairs = ClipPairs(20, args.clips)
    return common.median_rate(lambda: [pairs[i] for i in range(20)], 20, args.repeats)


def step(args: Namespace) -> float:
    """Clip pairs a second through one SurgFUTR-TS training step, with the data ready."""
    train_step = make_student_step(args.precision)
    pairs = ClipPairs(args.batch, args.clips)
    batch = torch.stack([pairs[i] for i in range(args.batch)]).to(DEVICE)
    return common.median_rate(lambda: train_step(batch), args.batch, args.repeats)


def epoch(args: Namespace) -> float:
    """Clip pairs a second, loading included."""
    train_step = make_student_step(args.precision)
    pairs = ClipPairs(common.pairs_in_epoch(args), args.clips)
    batches = torch.utils.data.DataLoader(
        pairs, args.batch, num_workers=args.workers, persistent_workers=args.workers > 0
    )
    return common.median_rate(
        lambda: [train_step(batch) for batch in batches], len(pairs), args.repeats
    )


def extract(args: Namespace) -> float:
    """Seconds of 25 fps video a second, from the file to Swin-T features at 1 fps."""
    import decord
    import timm

    model = timm.create_model("swin_tiny_patch4_window7_224", num_classes=0).eval().to(DEVICE)

    clip = common.find_clips(args.clips).long[-1]

    def work() -> Tensor:
        reader = decord.VideoReader(str(clip))
        frames = [cv2.resize(f, (224, 224)) for f in reader.get_batch(range(0, 800, 25)).asnumpy()]
        images = torch.from_numpy(np.stack(frames)).to(DEVICE).permute(0, 3, 1, 2)
        with torch.no_grad(), autocast(args.precision):
            return model((images.float() - 120) / 58).cpu()

    return common.median_rate(work, 32, args.repeats)


def ssm(args: Namespace) -> float:
    """Seconds of video a second through a training step of the causal HID-SSM."""
    model = MixerHIDSSM(args.scan).to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), 2e-4)
    features = torch.randn(1, args.steps, SSM_WIDTH, device=DEVICE)
    train_step = make_train_step(model, optimizer, args.precision)
    return common.median_rate(lambda: train_step(features), args.steps, args.repeats)


def main() -> None:
    jobs = {job.__name__: job for job in (loader, step, epoch, extract, ssm)}
    args = common.parse(__doc__, jobs)
    import_mmaction()
    # Stock mmengine offers fp16 on a GPU and refuses mixed precision on a CPU.
    common.run_job(jobs[args.job], args, "fp16" if DEVICE.type == "cuda" else "fp32")


if __name__ == "__main__":
    main()
