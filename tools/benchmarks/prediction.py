"""The full-size causal HID-SSM on new video."""

import statistics
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks import common
from mmsurg.apis import Predictor, load_config, predict_files, shipped_configs
from mmsurg.config import resolve
from mmsurg.engine.logs import quietly
from mmsurg.media import open_frames
from mmsurg.phantom import write_phantom
from mmsurg.phantom.pictures import write_video
from mmsurg.phantom.scene import Scene
from mmsurg.phantom.script import write_lookalike_script
from mmsurg.stages.training import Trainer


def extract(args: Namespace) -> float:
    """Seconds of 25 fps video a second, from the file to Swin-T features at 1 fps."""
    predictor, clip = _predictor(args), common.find_clips(args.clips).long[-1]
    return common.median_rate(
        lambda: predictor.encode_recording(open_frames(clip)), common.LONG_SECONDS, args.repeats
    )


def predict(args: Namespace) -> float:
    """The same, through the temporal model and to all of `mmsurg predict`'s files."""
    work = partial(_predict, _predictor(args), common.find_clips(args.clips).long[-1])
    return common.median_rate(work, common.LONG_SECONDS, args.repeats)


def memory(args: Namespace) -> float:
    """For its peak memory: `predict` once, on a small drawn video of `--steps` seconds."""
    video = common.FOLDER / f"drawn_{args.steps}s.mp4"
    common.apart(draw_video, video, args.steps)
    return args.steps / common.seconds_of(partial(_predict, _predictor(args), video))


def stream(args: Namespace) -> dict[str, float]:
    """A pushed frame beside the encoder alone, at minute 1 and at hour 3, taking turns."""
    predictor = _predictor(args)
    frames = open_frames(common.find_clips(args.clips).long[-1]).at(range(30))
    live, small = predictor.stream(), predictor.shrink(frames[0])[None, None]
    features, figures = predictor.encode(small), dict[str, float]()
    for name, second in (("minute_1", 60), ("hour_3", 3 * 3600)):
        # The hours between go by with the encoder's last answer, which spares only its time.
        with mock.patch.object(predictor, "encode", lambda _: features):
            while (live.time or 0) < second:
                live.push(small[0, 0])
        alone = partial(predictor.encode, small)
        pairs = [
            (common.seconds_of(partial(live.push, frame)), common.seconds_of(alone))
            for frame in (*frames,) * args.repeats
        ]
        pushed, encoded = map(statistics.median, zip(*pairs, strict=True))
        figures |= {f"{name}_ms": 1e3 * pushed, f"{name}_encoder_ms": 1e3 * encoded}
    return figures


def draw_video(file: Path, seconds: int, seed: int = 0) -> np.ndarray:
    """At one tiny frame a second. Returns its phases."""
    rng = np.random.default_rng(seed)
    script = write_lookalike_script(rng, seconds)
    write_video(file, Scene(script, rng, width=64, height=36, cues=True), fps=1)
    return script.phases


def _predict(predictor: Predictor, video: Path) -> None:
    with tempfile.TemporaryDirectory() as out:
        if error := next(predict_files(predictor, [video], out)).error:
            raise SystemExit(error)


def _predictor(args: Namespace) -> Predictor:
    return Predictor.from_checkpoint(
        common.apart(checkpoint), dtype=common.PRECISIONS[args.precision]
    )


def checkpoint() -> Path:
    """One epoch on a very small phantom, from random weights. Their values do not affect speed."""
    root, stages = common.FOLDER / "cholec80", common.FOLDER / "stages"
    write_phantom("cholec80", root, videos=3, seconds=20, height=16, mp4=False)
    options = {
        "data.root": str(root),
        "data.cache": str(common.FOLDER / "cache"),
        "model.backbone.pretrained": None,
        "train_cfg.max_epochs": 1,
        "stages_dir": str(stages),
    }
    cfg = load_config(shipped_configs() / "hid_ssm/causal_cholec80.py", options)
    with quietly():
        return Trainer().ensure("Model", resolve(cfg), stages)
