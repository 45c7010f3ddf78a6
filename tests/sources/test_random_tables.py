"""Known timelines under random headers, orders and units are read rightly or refused."""

import random
import shutil
import string
from collections import Counter
from pathlib import Path

from mmsurg import UserError
from mmsurg.apis import convert
from mmsurg.sources import open_pictures, open_source
from tests.helpers import even_times, write_painted_video
from tests.sources.test_custom import put

SECONDS, FPS = 90, 5
# For each role, titles that are known and those that are not.
TITLES = {
    "video": (["video", "File name", "case_id"], ["Aufnahme", "vidéo", "手术"]),
    "start": (["start", "Begin", "from", "StartTime", "time"], ["Beginn", "time in", "开始 time"]),
    "end": (
        ["end", "Stop", "to", "end_time", "until"],
        ["Ende", "done", "fin", "time out", "last"],
    ),
    "duration": (["duration", "Length"], ["Dauer", "dur", "durée", "phase time"]),
    "label": (["phase", "Label", "class", "PhaseName"], ["Abschnitt", "fase", "surgeon action"]),
}
UNITS = {
    "s": ([" (s)", "_sec", " in seconds"], str),
    "ms": (["_ms", " [msec]"], lambda t: str(t * 1000)),
    "min": ([" (min)", " minutes"], lambda t: repr(t / 60)),
    "frames": (["_frame", " (frames)"], lambda t: str(t * FPS)),
    "mm:ss": ([" (mm:ss)", " min:sec"], lambda t: f"{t // 60}:{t % 60:02d}"),
    "clock": ([" (hh:mm:ss)"], lambda t: f"00:{t // 60:02d}:{t % 60:02d}"),
}
EXTRAS = {
    "notes": lambda rng, row: rng.choice(["", "bleeds", "see 12"]),
    "Surgeon": lambda rng, row: "Dr X",
    "No.": lambda rng, row: str(row + 1),
    "Bemerkung": lambda rng, row: rng.choice(["gut", "Rauch im Bild"]),
    "blood loss": lambda rng, row: str(rng.randrange(300)),
    "CVS score": lambda rng, row: str(rng.randrange(7)),
    "Uhrzeit": lambda rng, row: f"09:{row:02d}:00",
    "time of day": lambda rng, row: f"09:{row:02d}:00",
}


def random_title(rng, role):
    known, foreign = TITLES[role]
    nonsense = "".join(rng.choices(string.ascii_lowercase, k=rng.randint(1, 7)))
    return rng.choices([rng.choice(known), rng.choice(foreign), nonsense], [16, 2, 1])[0]


def random_table(rng):
    """A file's text, and each second's label."""
    roles = rng.choice([["start", "end"], ["start", "end"], ["start", "duration"], ["start"]])
    roles = ["end"] if rng.random() < 0.1 else roles
    bounds = [0, *sorted(rng.sample(range(5, SECONDS - 5), rng.randint(2, 5))), SECONDS]
    truth, rows = [None] * SECONDS, []
    for start, end, label in zip(bounds, bounds[1:], rng.sample("ABCDEFG", 6), strict=False):
        end -= rng.randrange(min(end - start, 4)) if roles[1:] else 0
        truth[start:end] = label * (end - start)
        rows.append({"start": start, "end": end, "duration": end - start, "label": label})

    suffixes, write = UNITS[rng.choice([*UNITS])]
    suffix = rng.choice(suffixes) if rng.random() < 0.8 else ""
    columns = [(random_title(rng, r) + suffix, [write(row[r]) for row in rows]) for r in roles]
    columns.append((random_title(rng, "label"), [row["label"] for row in rows]))
    if rng.random() < 0.3:
        columns.append((random_title(rng, "video"), ["case1.mp4"] * len(rows)))
    for title in rng.sample([*EXTRAS], rng.choice([0, 0, 0, 1, 1, 2])):
        columns.append((title, [EXTRAS[title](rng, row) for row in range(len(rows))]))
    rng.shuffle(columns)
    lines = zip(*([title, *cells] for title, cells in columns), strict=True)
    return "\n".join(map(rng.choice(",;\t").join, lines)), truth


def timelines():
    """The tracks of case1, apart from that of the remarks, which is printed as one."""
    source = open_source("custom", "root")
    surgery = source.read("case1")
    open_pictures(surgery)
    return [
        ([source.classes[track][i] if i >= 0 else None for i in ids] + [None] * SECONDS)[:SECONDS]
        for track, ids in surgery.labels.items()
        if track != "bemerkung"
    ]


def test_a_table_is_read_rightly_or_refused_and_converts_to_the_same():
    write_painted_video(put("videos/case1.mp4", ""), even_times(FPS, SECONDS))
    outcomes = Counter()
    for seed in range(200):
        text, truth = random_table(random.Random(seed))
        file = put("labels/case1.csv", text)
        try:
            found = timelines()
        except UserError as error:
            assert "case1.csv" in str(error), text
            outcomes["refused"] += 1
            continue
        outcomes["read"] += 1
        assert found and all(track == truth for track in found), text
        convert([file], "out", fps=FPS)
        Path("out/case1.csv").replace(file)
        shutil.rmtree("out")
        assert timelines() == found, text
    assert outcomes["read"] > 90 and outcomes["refused"] > 40, outcomes
