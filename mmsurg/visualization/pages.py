"""What the HTML pages share. Each is one file, in which users' text stays text."""

import base64
from importlib.resources import files
from typing import Any

import cv2
import numpy as np
from jinja2 import Environment

PICTURE_WIDTH = 256


def render(package: str, template: str, **values: Any) -> str:
    text = files(package).joinpath(template).read_text(encoding="utf-8")
    page = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(text)
    return page.render(**values)


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{rest:02d}"


def small(frame: np.ndarray) -> np.ndarray:
    size = (PICTURE_WIDTH, round(PICTURE_WIDTH * frame.shape[0] / frame.shape[1]))
    return cv2.resize(frame, size, interpolation=cv2.INTER_AREA)


def as_jpeg(rgb: np.ndarray) -> str:
    return base64.b64encode(cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes()).decode()
