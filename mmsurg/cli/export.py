"""Write a model as ONNX, to run without mmaction2."""

from argparse import ArgumentParser, Namespace

from mmsurg.apis import export_onnx


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("checkpoint")
    parser.add_argument("file", metavar="FILE.onnx")


def run(args: Namespace) -> None:
    metadata = export_onnx(args.checkpoint, args.file)
    print(f"Wrote {args.file}. Its metadata holds {', '.join(metadata)}.")
