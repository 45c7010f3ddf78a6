"""The arguments of every command that takes a config."""

from argparse import ArgumentParser, Namespace

from mmengine import Config, DictAction

from mmsurg.apis import load_config


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options", nargs="+", action=DictAction, metavar="KEY=VALUE", help="as for train.py"
    )


def add_force(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="train finished runs and stages again")


def add_launcher(parser: ArgumentParser) -> None:
    parser.add_argument("--launcher", choices=("none", "pytorch", "slurm"), default="none")


def add_config_arguments(parser: ArgumentParser, *, trains: bool) -> None:
    parser.add_argument("config")
    add_options(parser)
    if trains:
        parser.add_argument("--seed", type=int, help="default: the config's, or else 0")
        parser.add_argument("--work-dir", help="default: work_dirs/<family>/<config>")
        add_launcher(parser)


def config_from(args: Namespace) -> Config:
    settings = {"seed": "randomness.seed", "work_dir": "work_dir", "launcher": "launcher"}
    given = {key: vars(args)[n] for n, key in settings.items() if vars(args).get(n) is not None}
    return load_config(args.config, (args.cfg_options or {}) | given)
