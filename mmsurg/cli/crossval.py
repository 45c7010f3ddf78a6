"""Train and test a config on each of K folds, with all its stages."""

from argparse import ArgumentParser, Namespace

from mmengine.dist import is_main_process

from mmsurg.apis import cross_validate
from mmsurg.cli.options import add_config_arguments, add_force, config_from


def add_arguments(parser: ArgumentParser) -> None:
    add_config_arguments(parser, trains=True)
    parser.add_argument("--folds", type=int, default=5, help="default: %(default)s")
    add_force(parser)


def run(args: Namespace) -> None:
    result = cross_validate(config_from(args), args.folds, force=args.force)
    if is_main_process():
        print(f"\n{result.table()}\n\nThe results are in {result.folder}")
        for number, checkpoint in enumerate(result.checkpoints, 1):
            print(f"Fold {number}: {checkpoint}")
