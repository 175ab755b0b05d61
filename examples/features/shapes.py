"""Measures of an 8 by 8 image, given as its 64 pixels row by row."""

SIDE = 8


def asymmetry(pixels):
    """How far the image is from its mirror image, left to right."""
    rows = [pixels[start : start + SIDE] for start in range(0, SIDE * SIDE, SIDE)]
    return float(sum(abs(a - b) for row in rows for a, b in zip(row, row[::-1], strict=True)))
