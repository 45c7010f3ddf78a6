"""Fill the frame cache and fetch the first weights, for a config and its stages."""

from argparse import ArgumentParser, Namespace

from mmsurg.apis import prepare
from mmsurg.cli.options import add_config_arguments, config_from


def add_arguments(parser: ArgumentParser) -> None:
    add_config_arguments(parser, trains=False)
    parser.add_argument("--no-weights", action="store_true", help="only fill the cache")


def run(args: Namespace) -> None:
    print("\n".join(prepare(config_from(args), weights=not args.no_weights)))
