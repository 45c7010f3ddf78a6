from pathlib import Path
from runpy import run_path

from setuptools import find_namespace_packages, find_packages, setup

HERE = Path(__file__).parent


def requirements(*names: str) -> list[str]:
    texts = [(HERE / "requirements" / f"{name}.txt").read_text() for name in names]
    return [line for text in texts for line in text.splitlines() if not line.startswith("#")]


config_folders = find_namespace_packages("configs", exclude=["*__pycache__"])

setup(
    name="mmsurg",
    version=run_path(str(HERE / "mmsurg" / "version.py"))["__version__"],
    description="The mmaction2 plugin for surgical video",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.14",
    packages=[
        *find_packages(include=["mmsurg", "mmsurg.*"]),
        "mmsurg.configs",
        *(f"mmsurg.configs.{folder}" for folder in config_folders),
    ],
    package_dir={"mmsurg": "mmsurg", "mmsurg.configs": "configs"},
    package_data={
        "mmsurg": ["py.typed"],
        "mmsurg.benchmark": ["published.json"],
        "mmsurg.fitting": ["report.html"],
        "mmsurg.prediction": ["report.html"],
        "mmsurg.visualization": ["preview.html"],
    },
    install_requires=requirements("runtime", "openmmlab"),
    extras_require={
        "mamba": ["mamba-ssm>=2.3.2"],
        "onnx": ["onnx", "onnxscript"],
        "tensorboard": ["tensorboard"],
        "test": requirements("test"),
        "dev": requirements("test", "lint"),
    },
    entry_points={"console_scripts": ["mmsurg = mmsurg.cli:main"]},
)
