from pathlib import Path

import pytest

from mmsurg import UserError
from mmsurg.media import open_frames
from mmsurg.media.parts import in_order
from tests.helpers import read_paint
from tests.media.recordings import recorded, write_streams


def ordered(names):
    """Each part lasts 15 minutes."""
    durations = {Path(f"{name}.mp4"): 900.0 for name in reversed(names)}
    return [file.stem for file in in_order(Path("case"), durations)]


@pytest.mark.parametrize(
    "names",
    [
        ["anything"],
        [f"rec{number}" for number in range(1, 12)],
        ["M2U00101", "M2U00102", "M2U00103"],
        ["GH010123", "GH020123", "GH030123"],
        ["00000", "00001"],
        ["video13", "video14"],
        ["VTS_01_1", "VTS_01_2"],
        ["ch1_video_001_0900", "ch1_video_002_0915", "ch1_video_003_1100"],
        ["20260131_235000_1", "20260201_000500_2"],
        ["31-01-2026_23-50-00", "01-02-2026_00-05-01"],
        ["2026-01-31 at 09.00.00", "2026-01-31 at 09.15.02"],
        ["VID_20260131_090000", "VID_20260131_091500", "VID_20260131_093000"],
        ["260131_090000", "260131_091500"],
        ["op_0945", "op_1000", "op_1015"],
    ],
)
def test_parts_that_count_up_or_follow_by_the_clock_are_joined(names):
    assert ordered(names) == names


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["M2U00101", "M2U00102", "M2U00104"], "part 103 is missing"),
        (["GH010123", "GH020123", "GH040123"], "part 3 is missing"),
        (["GH020123", "GH030123"], "part 1 is missing"),
        (["GH010123", "GH020123", "GH010124"], "missing"),
        (["DJI_0101", "DJI_0103"], "part 102 is missing"),
        (["v_001_0900", "v_002_0901", "v_004_0902"], "part 3 is missing"),
        (["VID_20260131_090000", "VID_20260131_093000"], "093000.mp4 starts 900 s after"),
        (["09-00-00", "10-30-00"], "starts 4500 s after"),
        (["op_0900", "op_0930"], "starts 900 s after"),
        (["20260131_090000", "20260131_090002"], "898 s before"),
        (["20260130", "20260131"], "s after"),
        (["ch1_video_01", "ch2_video_01"], "different cameras"),
        (["op7 Cam 1", "op7 Cam 2"], "different cameras"),
        (["a1_01", "a1_02", "a2_01", "a2_02"], "unclear"),
        (["a1_02", "a2_01"], "unclear"),
        (["C1_001", "C2_001"], "unclear"),
        (["video3", "video4"], "part 1 is missing"),
        (["left1", "right1"], "unclear"),
        (["part1", "part01"], "unclear"),
    ],
)
def test_a_hole_or_a_second_camera_is_refused(names, message):
    with pytest.raises(UserError, match=message):
        ordered(names)


def test_a_gap_in_a_part_is_a_gap_in_the_whole():
    Path("case").mkdir()
    Path("case/1.ts").write_bytes(recorded("mpegts", "h264", range(50)))
    Path("case/2.ts").write_bytes(recorded("mpegts", "h264", [*range(50, 75), *range(150, 200)]))
    video = open_frames("case")
    assert video.seconds().tolist() == [0, 1, 2, 6, 7]
    assert read_paint(video.at(video.seconds())).tolist() == [0, 25, 50, 150, 175]
    assert "3.0 to 6.0 s" in video.notes()[0]


def test_parts_of_different_sizes_are_refused():
    Path("case").mkdir()
    write_streams(Path("case/1.mkv"), (192, 5, True))
    write_streams(Path("case/2.mkv"), (96, 5, True))
    with pytest.raises(UserError, match=r"1\.mkv is 192x48 and 2\.mkv is 96x48"):
        open_frames("case")


def test_names_that_give_the_total_show_a_missing_last_part():
    durations = {Path(f"part {n} of 3.mp4"): 60.0 for n in (1, 2, 3)}
    assert in_order(Path("case"), durations) == [*durations]
    durations.popitem()
    with pytest.raises(UserError, match="part 3 is missing"):
        in_order(Path("case"), durations)
