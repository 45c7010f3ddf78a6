"""SFPBench's configs, methods, leak guard and command."""

import json
import re
from argparse import Namespace
from pathlib import Path

import pytest
import timm
import torch

from mmsurg import UserError
from mmsurg.apis import (
    Benchmark,
    compare,
    evaluate,
    list_work,
    load_config,
    run_benchmark,
    train,
)
from mmsurg.benchmark import sfpbench
from mmsurg.benchmark.cells import CLIP_METHODS, GROUPS
from mmsurg.checkpoints import RunFolder
from mmsurg.cli import main
from mmsurg.engine import Checkpoint
from mmsurg.engine.runner import PreparedRunner
from mmsurg.evaluation import Results
from mmsurg.phantom import write_phantom
from mmsurg.stages.training import Trainer
from tests.helpers import (
    REPO,
    as_arguments,
    assert_fits_its_training_clips,
    phase_options,
    run,
    tiny_options,
    weights,
)

TASKS = REPO / "configs" / "sfpbench"
VIT = {"pretrained": None, "embed_dims": 16, "depth": 1, "num_heads": 2, "patch_size": 16}
SMALL = {"data.size": 32, "train_cfg.max_epochs": 1, "train_dataloader.batch_size": 32}
SMALL |= {
    "data.num_frames": 4,
    **{f"{s}_dataloader.num_workers": 0 for s in ("train", "val", "test")},
}


def method_options(method):
    options = {f"model.backbone.{key}": value for key, value in VIT.items()}
    if method in ("surgfutr_s", "surgfutr_ts"):
        options |= {"model.neck.num_clusters": 2, "model.cls_head.readout.head_channels": 4}
    if method == "surgfutr_lite":
        options["model.predictor.hidden_channels"] = 8
    if method.startswith("surgfutr") or method == "videomae_phase":
        short = {key: value for key, value in SMALL.items() if not key.startswith("data.")}
        if method == "surgfutr_ts":
            short |= {f"stages.teacher.options.{key}": value for key, value in short.items()}
            short["model.predictor.hidden_channels"] = 8
        options |= {f"stages.pretraining.options.{key}": value for key, value in short.items()}
    return options


def options_for(*methods):
    return SMALL | {f"methods.{m}.{k}": v for m in methods for k, v in method_options(m).items()}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Every dataset's phantom, and the stages that the tests share."""
    folder = tmp_path_factory.mktemp("datasets")
    sizes = {"cholect50": (5, 150), "cholectrack20": (5, 150), "custom": (4, 80)}
    for name, (videos, seconds) in (
        sizes | {"grasp": (3, 360), "multibypass140": (6, 360)}
    ).items():
        write_phantom(name, folder / name, videos=videos, seconds=seconds, height=16, mp4=False)
    return folder


@pytest.fixture(autouse=True)
def at_home(data, monkeypatch):
    monkeypatch.setenv("MMSURG_DATA", str(data))


def config(data, task, method="surgfutr_ts", **options):
    chosen = {"method": method, "stages_dir": str(data / "stages")}
    return load_config(TASKS / f"{task}.py", SMALL | method_options(method) | chosen | options)


@pytest.mark.parametrize(
    ("task", "protocol"),
    [(file.stem, None) for file in sorted(TASKS.glob("*.py"))]
    + [(task, "published") for task in GROUPS["sfpbench"]],
)
def test_every_task_trains_and_tests(data, task, protocol):
    options = {"data.protocol": protocol} if protocol else {}
    cfg = config(data, task, load_config(TASKS / f"{task}.py").method, **options)
    scores = evaluate(cfg, train(cfg))
    (file,) = Path().rglob("results.npz")
    saved = Results.read(file)
    name = saved.task.score_columns()[0]
    assert scores[f"{saved.task['name']}/{name}"] == saved.plain_scores()[name] >= 0
    constant = "Class priors" if task.startswith("state_change") else "Best constant"
    assert saved.about["left_out"] == {} and name in saved.blind()[constant].plain_scores()


@pytest.mark.parametrize("method", ["baseline", "lite", "s", "teacher", "ts"])
def test_surgfutr_pretrains_on_grasps_steps(data, method):
    options = tiny_options(data / "grasp", method) | {"train_dataloader.batch_size": 32}
    cfg = load_config(REPO / "configs" / "surgfutr" / f"{method}_grasp.py", options)
    assert_fits_its_training_clips(cfg, epochs=45)


def test_options_reach_every_row_that_they_are_for(data):
    options = {
        "train_dataloader.batch_size": 3,
        "train_cfg.max_epochs": 5,
        "stages.pretraining.options.train_cfg.max_epochs": 7,
        "methods.surgfutr_ts.model.loss_weights.features": 0,
    }
    methods = ["videomae_random", "surgfutr_ts", "forecaster"]
    tasks = ["state_change_cholect50", "rsd_cholect50"]
    cells, _ = Benchmark(methods, tasks, [0], data=data, options=options).cells()
    plain, student = (cell.cfg for cell in cells[:2])
    assert len(cells) == 5 and student.model.type == "SurgFUTRStudent"
    assert plain.train_dataloader.batch_size == student.train_dataloader.batch_size == 3
    assert (plain.train_cfg.max_epochs, student.train_cfg.max_epochs) == (5, 7)
    assert student.model.loss_weights.features == 0
    with pytest.raises(UserError, match="dino has no pretraining"):
        load_config(
            TASKS / "rsd_cholect50.py", {"method": "dino", "stages.pretraining.checkpoint": "a"}
        )


def first_weights(cfg):
    """The model as the first step finds it."""
    usual = PreparedRunner.train
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PreparedRunner, "train", lambda run: "stages" in run.work_dir and usual(run))
        return Trainer().train(cfg).model


@pytest.mark.parametrize("method", [m for m in CLIP_METHODS if m.startswith(("video", "surgf"))])
def test_a_method_starts_from_its_stage_and_trains_every_weight(data, method):
    cfg = config(data, "event_cholectrack20", method, work_dir="run", **{"train_cfg.max_epochs": 2})
    model = first_weights(cfg)
    first, stages = model.state_dict(), RunFolder(Path("run")).stage_paths()
    assert bool(stages) == (method not in ("videomae_random", "videomae_kinetics"))
    for stage in map(weights, stages.values()):
        taken = [key for key in first if not key.startswith("cls_head.linear")]
        assert all(torch.equal(first[key], stage[key]) for key in taken)
    last = weights(train(cfg).with_name("epoch_2.pth"))
    assert not [key for key in first if "bias" not in key and torch.equal(first[key], last[key])]


def as_vissl(model):
    trunk = {f"_feature_blocks.{key}": value for key, value in model.state_dict().items()}
    return {
        "classy_state_dict": {"base_model": {"model": {"trunk": trunk, "heads": {}}}},
        "iter": 9,
    }


def as_mae(model):
    decoder = {"mask_token": torch.ones(1), "decoder_embed.weight": torch.ones(1)}
    return {"model": {**model.state_dict(), **decoder}, "args": Namespace(lr=0.1)}


def as_metaformer(model):
    """The original's names, which timm changes, and no StarReLU."""
    renames = (
        (r"stem\.conv", "downsample_layers.0.conv"),
        (r"stem\.norm", "downsample_layers.0.post_norm"),
        (r"stages\.(\d)\.downsample\.norm", r"downsample_layers.\1.pre_norm"),
        (r"stages\.(\d)\.downsample", r"downsample_layers.\1"),
        (r"blocks\.", ""),
        (r"head\.norm", "norm"),
    )
    file = {}
    for key, value in model.state_dict().items():
        for pattern, replacement in renames:
            key = re.sub(pattern, replacement, key)
        is_pointwise = "stages" in key and value.shape[2:] == (1, 1)
        if ".act" not in key:
            file[key] = value.flatten(1) if is_pointwise else value
    return file


def as_whole_dino(model):
    head = {"head.mlp.0.weight": torch.ones(4, 4), "head.last_layer.weight_g": torch.ones(4, 1)}
    teacher = {f"backbone.{key}": value for key, value in as_metaformer(model).items()} | head
    return {"student": {}, "teacher": teacher, "epoch": 50}


@pytest.mark.parametrize(
    ("method", "layout", "smaller"),
    [
        ("mocov2", as_vissl, {"layers": [1, 1, 1, 1]}),
        ("dino", as_vissl, {"layers": [1, 1, 1, 1]}),
        ("endovit", as_mae, {"depth": 1}),
        ("surgenetxl", as_metaformer, {}),
        ("surgenetxl", as_whole_dino, {}),
        ("timm", torch.nn.Module.state_dict, {"layers": [1, 1, 1, 1]}),
    ],
)
def test_a_foreign_baseline_equals_its_file_at_the_first_step(data, method, layout, smaller):
    options = {f"model.backbone.{key}": v for key, v in (smaller | {"pretrained": "w.pth"}).items()}
    cfg = load_config(TASKS / "rsd_cholect50.py", SMALL | options | {"method": method})
    size = {"img_size": 32} if method == "endovit" else {}
    original = timm.create_model(cfg.model.backbone.model_name, num_classes=0, **smaller, **size)
    for tensor in original.state_dict().values():
        tensor.add_(torch.rand(tensor.shape).to(tensor.dtype) / 99 if tensor.ndim else 0)
    torch.save(layout(original), "w.pth")
    loaded = first_weights(cfg).backbone.model.state_dict()
    expected = {key: value for key, value in original.state_dict().items() if ".act" not in key}
    torch.testing.assert_close(dict(loaded), expected, rtol=0, atol=0)
    checkpoint = train(cfg)
    scores = evaluate(cfg, checkpoint)
    Path("w.pth").unlink()
    assert evaluate(cfg, checkpoint) == scores


def test_the_kinetics_baseline_equals_its_file_at_the_first_step(data):
    file = train(config(data, "rsd_grasp", "videomae_random", work_dir="other"))
    cfg = config(
        data, "rsd_cholect50", "videomae_kinetics", **{"model.backbone.pretrained": str(file)}
    )
    first, saved = first_weights(cfg).state_dict(), weights(file)
    assert all(torch.equal(first[key], saved[key]) for key in first if key.startswith("backbone"))


def test_a_video_that_an_ancestor_learned_from_is_left_out_and_listed(data):
    """VID01 trains the state-change stage on CholecT50, and VID08 chooses its checkpoint."""
    split = {"train": ["VID02", "VID04"], "val": ["VID11"], "test": ["VID01", "VID06"]}
    cfg = config(data, "event_cholectrack20", "surgfutr_s", **{"data.split": split})
    checkpoint = train(cfg)
    evaluate(cfg, checkpoint)
    (saved,) = map(Results.read, Path().rglob("results.npz"))
    assert {*saved.video} == {"VID06"} and list(saved.about["left_out"]) == ["VID01"]
    cfg.data.split["test"] = ["VID01"]
    with pytest.raises(UserError, match=r"No test videos remain: .* trained on VID01"):
        evaluate(cfg, checkpoint)
    cfg.data.split |= {"val": ["VID01", "VID11"], "test": ["VID06"]}
    assert (
        Checkpoint.read(train(cfg)).record["chosen_on"]
        == Checkpoint.read(checkpoint).record["chosen_on"]
    )


def test_a_checkpoint_is_tested_under_its_own_protocol_and_task(data):
    checkpoint = train(config(data, "triplet_cholect50", "videomae_random"))
    assert checkpoint.parent.name == "triplet_cholect50-videomae_random"
    published = config(
        data, "triplet_cholect50", "videomae_random", **{"data.protocol": "published"}
    )
    with pytest.raises(UserError, match=r"data\.protocol=standard"):
        evaluate(published, checkpoint)


def test_the_benchmark_goes_on_after_a_kill_and_skips_what_is_finished(data, monkeypatch):
    Path("mine.py").write_text(
        f'_base_ = "{REPO}/configs/_base_/methods/videomae_random.py"\n'
        'title = "Mine"\nsaw_unlabelled = dict(cholec80=[7])\n'
    )
    methods, tasks = ["surgfutr_s", "mine.py"], ["event_cholectrack20", "state_change_cholect50"]
    split = {"data.split": {"train": [1, 2], "val": [4], "test": [6]}}
    options = options_for("surgfutr_s", "mine")
    benchmark, tests = Benchmark(methods, tasks, [0, 1], options=options), []

    def dies_at_the_third(cfg, loop):
        tests.append(Path(cfg.load_from))
        if len(tests) == 3:
            raise KeyboardInterrupt
        return evaluate(cfg, cfg.load_from)

    monkeypatch.setattr(sfpbench, "score", dies_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        run_benchmark(benchmark, "out")
    assert [cell["state"] for cell in list_work(benchmark, "out")[0]] == ["done"] * 2 + [
        "to do"
    ] * 6
    written = tests[2].stat().st_mtime_ns
    report = run_benchmark(benchmark, "out")
    assert len(tests) == 9 and tests[3] == tests[2] and tests[2].stat().st_mtime_ns == written
    assert run_benchmark(benchmark, "out") == report and len(tests) == 9 and not report.problems
    # Table 3's row for SurgFUTR-S is the stage that the other task started from.
    assert tests[5] == RunFolder(tests[0].parent).stage_paths()["pretraining"].relative_to(
        Path.cwd()
    )

    table = report.tables["event_cholectrack20"]
    assert list(table.rows) == ["Best constant (blind)", "SurgFUTR-S", "Mine"]
    assert table.rows["Mine"]["mAP"].std is not None and "standard protocol" in table.title
    names = {file.name for file in report.folder.glob("event_cholectrack20*")}
    assert {f"event_cholectrack20{end}" for end in (".md", ".csv", ".tex", "-classes.png")} <= names
    assert benchmark.cells()[0][2].saw() == frozenset()
    for changed in ({"optim_wrapper.optimizer.lr": 1}, split):
        other = Benchmark(methods, tasks[1:], [0], options=options | changed)
        assert list_work(other, "out")[0][1]["state"] == "to do"


def test_the_command_makes_phase_tables_and_compares_their_runs(capsys):
    write_phantom("cholec80", "own/cholec80", videos=6, seconds=20, height=16, mp4=False)
    options = {
        f"methods.{m}.{k}": str(v).replace(" ", "")
        for m in ("tecno", "mamba2")
        for k, v in phase_options("own/cholec80", m).items()
    }
    command = ["sfpbench", "--methods", "tecno", "mamba2", "--tasks", "phase", "--seeds", "0"]
    command += ["--data", "own", "--json", *as_arguments(options)]
    assert main([*command, "--dry-run"]) == 0 and not Path("work_dirs").exists()
    assert len(json.loads(capsys.readouterr().out)["notes"]) == 2
    for protocol, videos, paper in (("standard", 2, None), ("published", 3, 87.9)):
        assert main([*command, "--protocol", protocol]) == 0
        table = json.loads(capsys.readouterr().out)["tables"]["phase_cholec80"]
        assert f"on {videos} cholec80" in table["title"]
        assert table["rows"]["Mamba-2"]["accuracy"]["paper"] == paper
    runs = sorted(map(str, Path("work_dirs/sfpbench/results").glob("*/*")))
    assert main(["compare", *runs, "--json"]) == 0
    blind, *rows = json.loads(capsys.readouterr().out)["rows"]
    assert blind == "Best constant (blind)" and len(rows) == 3


def test_a_methods_settings_win_over_the_tasks_and_undeclared_weights_are_unknown():
    Path("mine.py").write_text(
        f'_base_ = "{REPO}/configs/_base_/methods/timm.py"\n'
        "data = dict(size=96)\ntrain_cfg = dict(max_epochs=7)\n"
    )
    options = {"train_cfg.max_epochs": 9, "data.protocol": "published"}
    for weights_file, saw in ((True, frozenset()), ("w.pth", None)):
        options["model.backbone.pretrained"] = weights_file
        (cell,), notes = Benchmark(
            ["mine.py", "tecno"], ["rsd_grasp"], [0], options=options
        ).cells()
        assert (cell.cfg.data.size, cell.cfg.train_cfg.max_epochs, cell.saw()) == (96, 9, saw)
        assert cell.cfg.data.protocol == "published" and "tecno" in notes[0]
    shipped = Benchmark(["surgfutr_ts", "dino", "endovit"], ["rsd_cholect50"], [0]).cells()[0]
    assert [cell.saw() and "VID06" in cell.saw() for cell in shipped] == [frozenset(), True, None]


def test_other_settings_or_pictures_are_never_taken_for_the_same_run():
    write_phantom("grasp", "own/grasp", videos=3, seconds=30, height=16)

    def benchmark(seed, **changes):
        options = options_for("videomae_random") | changes
        return Benchmark(["videomae_random"], ["rsd_grasp"], [seed], data="own", options=options)

    for own in (benchmark(0), benchmark(1), benchmark(2, **{"optim_wrapper.optimizer.lr": 0.5})):
        run_benchmark(own, "out")
    folders = sorted(Path("out/results").glob("*/*/*"), key=lambda f: len(list(f.iterdir())))
    assert "Seeds: 1 of" in compare(folders).notes[2] and ", 2 of" in compare(folders).notes[2]
    with pytest.raises(UserError, match="several models, settings"):
        compare([folders[0], folders[0].parent])
    next(Path("own/grasp/frames/CASE041").iterdir()).unlink()
    assert list_work(benchmark(0), "out")[0][0]["state"] == "to do"


def test_a_cell_that_fails_loses_no_other(data, capsys):
    options = options_for("videomae_random") | {"methods.dino.model.backbone.pretrained": "no.pth"}
    command = ["sfpbench", "--methods", "dino", "videomae_random", "--tasks", "rsd_grasp"]
    assert main([*command, "--seeds", "0", *as_arguments(options)]) == 1
    captured = capsys.readouterr()
    assert "Error: dino on rsd_grasp, seed 0: no.pth" in captured.err
    assert (
        "VideoMAEv2 (random)" in Path("work_dirs/sfpbench/tables-standard/rsd_grasp.md").read_text()
    )


def test_the_stock_tools_and_two_processes_run_a_task(data):
    task, options = TASKS / "triplet_cholect50.py", as_arguments(options_for("videomae_random"))
    chosen = [*options, "method=videomae_random"]
    run(REPO / "tools/train.py", task, *chosen)
    best = "work_dirs/sfpbench/triplet_cholect50-videomae_random/best.pth"
    output = run(REPO / "tools/test.py", task, best, *chosen).stdout
    assert "standard protocol" in output and "Best constant" in output
    cells = ["--methods", "videomae_random", "--tasks", task, "--seeds", 1]
    output = run(REPO / "tools/dist_run.sh", 2, "sfpbench", *cells, *options).stdout
    assert output.count("The tables are in") == 1


def test_a_narrower_command_keeps_the_finished_cells_until_their_data_changes():
    write_phantom("grasp", "own/grasp", videos=3, seconds=30, height=16)

    def table(methods, seeds, **more):
        options = options_for(*methods)
        benchmark = Benchmark(methods, ["rsd_grasp"], seeds, data="own", options=options)
        return run_benchmark(benchmark, "out", **more).tables["rsd_grasp"]

    both, one = ["videomae_random", "videomae_kinetics"], ["videomae_random"]
    first = table(both, [0, 1])
    assert table(one, [0]).rows == first.rows
    assert first.rows["VideoMAEv2 (random)"]["MAE"].std is not None

    assert not list(Path("work_dirs/stages").glob("*/earlier_*"))
    assert table(one, [0], force=True).rows == first.rows
    assert len(list(Path("work_dirs/stages").glob("*/earlier_*/best.pth"))) == 1

    next(Path("own/grasp/frames/CASE041").iterdir()).unlink()
    changed = table(one, [0])
    assert "VideoMAEv2 (Kinetics)" not in changed.rows and "is left out" in changed.notes[-1]
