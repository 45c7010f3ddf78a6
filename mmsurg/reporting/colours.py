"""Colours for classes, which colour-blind readers can tell apart."""

# Okabe and Ito's palette, with indigo and wine from Paul Tol's.
_PALETTE = (
    *("0072b2", "e69f00", "009e73", "cc79a7", "56b4e9"),
    *("d55e00", "f0e442", "332288", "882255", "777777"),
)
# How far each round of the palette is mixed toward black or white.
_SHADES = ((0.0, 0), (0.5, 255), (0.4, 0), (0.75, 255), (0.65, 0))


def class_colours(count: int) -> list[str]:
    """Past the palette's end, its colours come again lighter and darker."""
    colours = []
    for index in range(count):
        share, grey = _SHADES[index // len(_PALETTE) % len(_SHADES)]
        rgb = bytes.fromhex(_PALETTE[index % len(_PALETTE)])
        colours.append("#" + bytes(round((1 - share) * part + share * grey) for part in rgb).hex())
    return colours


def ink_for(colour: str) -> str:
    """Black or white, whichever reads better on the colour."""
    red, green, blue = bytes.fromhex(colour[1:])
    return "#000" if 0.299 * red + 0.587 * green + 0.114 * blue > 128 else "#fff"
