"""Fill the frame cache for a config and its stages."""

from argparse import ArgumentParser, Namespace

from mmsurg.apis import prepare
from mmsurg.cli.options import add_config_arguments, config_from


def add_arguments(parser: ArgumentParser) -> None:
    add_config_arguments(parser, trains=False)


def run(args: Namespace) -> None:
    print("\n".join(prepare(config_from(args))))
