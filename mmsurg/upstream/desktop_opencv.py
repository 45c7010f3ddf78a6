"""mmcv and mmaction2 pull the desktop OpenCV builds, which do not load on a bare server."""


def require_working_opencv() -> None:
    try:
        import cv2  # noqa: F401
    except ImportError as error:
        if ".so" not in str(error):
            raise
        message = (
            f"OpenCV needs desktop libraries that this machine lacks ({error}). Install them "
            "(apt-get install libgl1 libglib2.0-0), or switch to the server build: "
            "pip uninstall -y opencv-python opencv-contrib-python && "
            "pip install --force-reinstall --no-deps opencv-python-headless"
        )
        # SystemExit, because mmengine replaces an ImportError with advice about PYTHONPATH.
        raise SystemExit(message) from error
