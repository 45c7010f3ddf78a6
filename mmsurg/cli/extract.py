"""Write one feature vector a second for each of a config's videos."""

from argparse import ArgumentParser, Namespace

from mmengine.dist import is_main_process

from mmsurg.apis import extract
from mmsurg.cli.options import add_config_arguments, config_from


def add_arguments(parser: ArgumentParser) -> None:
    add_config_arguments(parser, trains=True)
    parser.add_argument("checkpoint", nargs="?", help="default: the config's own encoder stage")
    parser.add_argument("--out", help="the folder for the .npy files (default: in the work dir)")


def run(args: Namespace) -> None:
    folder = extract(config_from(args), args.checkpoint, args.out)
    if is_main_process():
        print(
            f"The features are in {folder}. Train on them with --cfg-options data.features=FOLDER"
        )
