"""Fill the frame cache for a config and its stages."""

from argparse import ArgumentParser, Namespace

from mmengine import DictAction

from mmsurg.apis import load_config, prepare


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config")
    parser.add_argument(
        "--cfg-options", nargs="+", action=DictAction, metavar="KEY=VALUE", help="as for train.py"
    )


def run(args: Namespace) -> None:
    print("\n".join(prepare(load_config(args.config, args.cfg_options))))
