"""The cells of a benchmark: which methods go with which tasks, and the config of each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsurg.config import load_config, shipped_configs
from mmsurg.config.data import task_of
from mmsurg.config.files import apply_options, read_config
from mmsurg.config.methods import PRETRAINING, method_file
from mmsurg.config.model import choose_state
from mmsurg.config.stages import stage_config, stages_of
from mmsurg.dotted import flatten, lookup
from mmsurg.errors import UserError, listing
from mmsurg.models.surgfutr.published import has_state
from mmsurg.sources import SOURCES, open_source, source_class
from mmsurg.sources.layout import child
from mmsurg.tasks import ClipTask

_DATASETS = ("cholect50", "grasp", "multibypass140_strasbourg", "multibypass140_bern")
GROUPS = {
    "sfpbench": (
        *(f"{task}_{name}" for task in ("rsd", "phase_transition") for name in _DATASETS),
        *(f"step_transition_{name}" for name in _DATASETS[1:]),
        *("triplet_cholect50", "event_cholectrack20"),
    ),
    "state_change": ("state_change_cholect50", "state_change_grasp"),
    "phase": ("phase_cholec80", "phase_m2cai16", "phase_heichole"),
}
CLIP_METHODS = (
    *("videomae_random", "videomae_kinetics", "videomae_phase", "mocov2", "dino", "endovit"),
    *("surgenetxl", "surgfutr_lite", "surgfutr_s", "surgfutr_ts", "forecaster"),
)
FORECASTER = "forecaster"
_OF_PRETRAINING = f"stages.{PRETRAINING}."
_MODEL_ZOO = "https://download.openmmlab.com/"
_FOR_CLIPS_ONLY = ("data.num_frames", "data.clip_sampler", "data.track", "data.protocol", "method")
# Each one's title, and the start of its configs' names in hid_ssm/.
PHASE_METHODS = {
    "tecno": ("TeCNO", "tecno"),
    "mamba2": ("Mamba-2", "mamba2"),
    "hid_ssm_causal": ("HID-SSM (causal)", "causal"),
    "hid_ssm_contextual": ("HID-SSM (contextual)", "contextual"),
}


@dataclass(frozen=True)
class BenchmarkCell:
    """One method on one task with one seed. `cfg` is trained, unless a `checkpoint` is given."""

    task: str
    method: str
    seed: int
    title: str
    saw_unlabelled: Mapping[str, Sequence[Any]] | None
    cfg: Config
    checkpoint: str | None = None

    @property
    def protocol(self) -> str:
        """The one that it is tested under. Some tasks have one result for both."""
        tasks = lookup(self.cfg, "test_evaluator.tasks", {})
        return tasks.get("", self.cfg.data).get("protocol", "standard")

    def saw(self) -> frozenset[str] | None:
        """The task's videos that the first weights saw without labels, or None if unknown."""
        if self.saw_unlabelled is None:
            return None
        operations = set()
        for name, ids in self.saw_unlabelled.items():
            other = source_class(name)(Path())
            operations |= {other.identity(None, other.normalise_id(str(text))) for text in ids}
        own = open_source(self.cfg.data["name"], self.cfg.data.get("root"))
        return frozenset(v for v in own.label_files if own.identity(None, v) in operations)


@dataclass
class Benchmark:
    """`options` apply to every cell. `data` is the folder of datasets, if not $MMSURG_DATA."""

    methods: Sequence[str] = ()
    tasks: Sequence[str] = ("sfpbench",)
    seeds: Sequence[int] = (0, 1, 2)
    protocol: str = "standard"
    data: str | Path | None = None
    options: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        self.protocol = (self.options or {}).get("data.protocol", self.protocol)
        for kind, given in (("methods", self.methods), ("tasks", self.tasks)):
            if len({Path(name).stem for name in given}) < len({*given}):
                raise UserError(f"Two {kind} have the same file name. Rename one.")
        known = {*CLIP_METHODS, *PHASE_METHODS, *(Path(method).stem for method in self.methods)}
        named = {key.split(".")[1] for key in self.options or {} if key.startswith("methods.")}
        if unknown := named - known:
            raise UserError(f"There are options for {listing(unknown)}, which is no method here.")

    def cells(self) -> tuple[list[BenchmarkCell], list[str]]:
        """The cells, and notes on a group's tasks whose dataset is not there."""
        cells, notes = list[BenchmarkCell](), []
        for task, is_named in self._tasks():
            try:
                open_source(*self._dataset(task))
            except UserError as error:
                if is_named:
                    raise
                notes.append(f"Skipping {task}. {error}")
                continue
            is_phase = _phase_dataset(task) is not None
            methods = self.methods or (PHASE_METHODS if is_phase else CLIP_METHODS)
            for method in (m for m in dict.fromkeys(methods) if _is_for_phases(m) == is_phase):
                own = (self._cell(task, method, seed) for seed in dict.fromkeys(self.seeds))
                cells += filter(None, own)
        if not cells:
            raise UserError("\n".join([*notes, "No method has a task to run on. Correct them."]))
        if len({(c.method, c.title) for c in cells}) > len({c.title for c in cells}):
            raise UserError("Two methods have the same title. Give each config its own `title`.")
        used = {cell.method for cell in cells}
        if idle := [method for method in self.methods if Path(method).stem not in used]:
            notes.append(f"None of the tasks is one for {listing(idle)}.")
        return cells, notes

    def _tasks(self) -> Iterator[tuple[str, bool]]:
        names = {task: False for group in self.tasks for task in GROUPS.get(group, ())}
        yield from (names | {task: True for task in self.tasks if task not in GROUPS}).items()

    def _dataset(self, task: str) -> tuple[str, str | None]:
        if name := _phase_dataset(task):
            data: Mapping[str, Any] = {"name": name, "root": (self.options or {}).get("data.root")}
        else:
            data = read_config(_task_file(task), self.options).data
        inside = str(child(Path(self.data).expanduser(), data["name"])) if self.data else None
        return data["name"], data.get("root") or inside

    def _cell(self, task: str, method: str, seed: int) -> BenchmarkCell | None:
        (name, root), stem, given = self._dataset(task), Path(method).stem, None
        options = {**(self.options or {}), "data.root": root, "randomness.seed": seed}
        own = {
            k.split(".", 2)[2]: v for k, v in options.items() if k.startswith(f"methods.{stem}.")
        }
        if any(k.startswith(_OF_PRETRAINING) for k in options) and not _is_pretrained(method):
            options = {k: v for k, v in options.items() if not k.startswith(_OF_PRETRAINING)}
        if _phase_dataset(task):
            title, prefix = PHASE_METHODS.get(method, (stem, None))
            files = [shipped_configs() / "hid_ssm" / f"{prefix}_{d}.py" for d in (name, "cholec80")]
            file = next(file for file in files if file.is_file()) if prefix else Path(method)
            options.pop("data.protocol", None)
            cfg = about = load_config(file, options | own | {"data.name": name})
        elif _is_forecaster(method):
            clips = read_config(_task_file(task), options | {"data.protocol": self.protocol})
            if not (forecaster := _forecaster(method, clips, options | own)):
                return None
            cfg = about = forecaster
            if self.protocol == "published" and has_state(cfg.model):
                cfg.model.setdefault("published_state", True)
            title = "Forecaster" if method == FORECASTER else stem
        else:
            options |= {"method": method, "data.protocol": self.protocol}
            cfg = about = load_config(_task_file(task), options)
            title = stem
            choose_state(cfg)
            if "protocol" not in task_of(cfg).settings:
                cfg.data.pop("protocol")
            if stage := _pretraining_as_cell(cfg, {**(self.options or {}), **own}):
                cfg, given = stage, about.stages[PRETRAINING].get("checkpoint")
        title, saw = about.get("title", title), _saw_unlabelled(about)
        return BenchmarkCell(Path(task).stem, stem, seed, title, saw, cfg, given)


def _phase_dataset(task: str) -> str | None:
    name = task.removeprefix("phase_")
    return name if name != task and name in SOURCES else None


def _task_file(task: str) -> Path:
    folder = shipped_configs() / "sfpbench"
    for file in (folder / f"{task}.py", Path(task).expanduser()):
        if file.is_file():
            return file
    names = [*GROUPS, "phase_DATASET", *sorted(file.stem for file in folder.glob("*.py"))]
    raise UserError(f"The task {task!r} is neither a file nor one of {listing(names, 40)}.")


def _method_setting(method: str, name: str) -> Any:
    """None for the methods that have a config for each dataset."""
    if method in PHASE_METHODS or _is_forecaster(method):
        return None
    file = method_file(method, shipped_configs() / "_base_" / "methods")
    return lookup(read_config(file), name)


def _is_for_phases(method: str) -> bool:
    kind = _method_setting(method, "train_dataloader.dataset.type")
    return method in PHASE_METHODS or kind == "SurgicalSequenceDataset"


def _is_pretrained(method: str) -> bool:
    return bool(_method_setting(method, f"stages.{PRETRAINING}"))


def _is_forecaster(method: str) -> bool:
    file = Path(method).expanduser()
    kind = lookup(read_config(file), "test_evaluator.type") if file.is_file() else None
    return method == FORECASTER or kind == "ForecastMetric"


def _forecaster(method: str, clips: Config, options: Mapping[str, Any]) -> Config | None:
    """One forecaster serves each task of a dataset that it can answer, on that task's clips."""
    data, task = clips.data, task_of(clips)
    if not isinstance(task, ClipTask) or not task.forecaster_output("phase"):
        return None
    shipped = shipped_configs() / "forecast" / f"{data['name']}.py"
    shipped = shipped if shipped.is_file() else shipped.with_name("cholec80.py")
    # Options for every cell are written for clips.
    kept = {k: v for k, v in options.items() if not k.startswith(_FOR_CLIPS_ONLY)}
    cfg = load_config(shipped if method == FORECASTER else method, kept)
    cfg.data.update({key: data[key] for key in ("name", "split", "videos", "prefer")})
    track = "step" if data["track"] == "step" else "phase"
    if data["track"] != track:
        cfg.data.track = data["track"]
    own = {"track": track, "clip_sampler": data["clip_sampler"], "protocol": data["protocol"]}
    cfg.test_evaluator.tasks = {"": own}
    return cfg


def _saw_unlabelled(cfg: Config) -> dict[str, list[Any]] | None:
    """As declared. Undeclared files may have seen anything, but not timm's or Kinetics'."""
    declared = cfg.get("saw_unlabelled")
    if declared is None:
        sources = (
            v for name, v in flatten(cfg.model) if name.endswith(("pretrained", "checkpoint"))
        )
        is_foreign = any(isinstance(s, str) and not s.startswith(_MODEL_ZOO) for s in sources)
        return None if is_foreign or lookup(cfg, "data.features") else {}
    if declared == "unknown":
        return None
    if not isinstance(declared, Mapping) or not declared.keys() <= SOURCES.keys() - {"custom"}:
        raise UserError('saw_unlabelled must be "unknown", or like dict(cholec80=[1, 2]).')
    return {k: list(v) if isinstance(v, list | tuple) else [v] for k, v in declared.items()}


def _pretraining_as_cell(cfg: Config, options: Mapping[str, Any]) -> Config | None:
    """The method's pretraining, if that is on this very task. It is then scored as it is."""
    if PRETRAINING not in stages_of(cfg):
        return None
    stage, task = stage_config(cfg, PRETRAINING), read_config(cfg.filename).data
    written = read_config(stage.filename).data
    if any(written.get(key) != task.get(key) for key in ("name", "track", "clip_sampler")):
        return None
    # It takes the cell's options too, below its own.
    prefix, of_task = f"{_OF_PRETRAINING}options.", ("method", "stages.", "data.protocol")
    shared = {k: v for k, v in options.items() if not k.startswith(of_task)}
    its_own = {k.removeprefix(prefix): v for k, v in options.items() if k.startswith(prefix)}
    return apply_options(stage, shared | its_own)
