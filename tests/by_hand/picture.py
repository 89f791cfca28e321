"""A terminal's cells as a PNG, and a series of them as an animated GIF."""

import re
from functools import cache

from PIL import Image, ImageDraw, ImageFont

WIDTH = 20
HEIGHT = 42
MARGIN = 20
SCALE = 2
# Lines are drawn, not typeset, so that they meet as they do in a terminal. Each is the sides that it reaches.
LINES = {"─": "lr", "│": "ud", "╭": "rd", "╮": "ld", "╰": "ru", "╯": "lu", "┌": "rd", "┐": "ld", "└": "ru", "┘": "lu"}
HEAVY_LINES = {"━": "lr", "┃": "ud", "┏": "rd", "┓": "ld", "┗": "ru", "┛": "lu"}
NAMED = {
    "black": "#000000",
    "red": "#cd3131",
    "green": "#0dbc79",
    "brown": "#e5e510",
    "blue": "#2472c8",
    "magenta": "#bc3fbc",
    "cyan": "#11a8cd",
    "white": "#e5e5e5",
    "brightblack": "#666666",
}


def cells_of(screen):
    """What a pyte screen shows now."""
    return [[screen.buffer[row][column] for column in range(screen.columns)] for row in range(screen.lines)]


def save_picture(screen, path):
    _picture(cells_of(screen)).save(path, optimize=True)


def save_recording(frames, path):
    """Each frame is its cells and its seconds. They share one palette, so that only what changes is stored."""
    pictures = [_picture(cells) for cells, _ in frames]
    samples = pictures[:: max(1, len(pictures) // 12)]
    width, height = pictures[0].size
    sheet = Image.new("RGB", (width, height * len(samples)))
    for position, sample in enumerate(samples):
        sheet.paste(sample, (0, height * position))
    palette = sheet.quantize(255, Image.Quantize.MAXCOVERAGE)
    first, *rest = [picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures]
    durations = [round(seconds * 1000) for _, seconds in frames]
    first.save(path, save_all=True, append_images=rest, duration=durations, loop=0, optimize=True)


def _colour(name, default):
    return f"#{name}" if re.fullmatch("[0-9a-f]{6}", name) else NAMED.get(name, default)


def _picture(cells):
    ground = _colour(cells[0][0].bg, "black")
    width, height, margin = (size // SCALE for size in (WIDTH, HEIGHT, MARGIN))
    image = Image.new("RGB", (len(cells[0]) * width + 2 * margin, len(cells) * height + 2 * margin), ground)
    for row, line in enumerate(cells):
        for column, cell in enumerate(line):
            image.paste(_tile(cell, ground), (margin + column * width, margin + row * height))
    return image


@cache
def _font(bold):
    return ImageFont.truetype("DejaVuSansMono-Bold.ttf" if bold else "DejaVuSansMono.ttf", 33)


@cache
def _tile(cell, ground):
    """One cell, drawn large and scaled down."""
    ink = _colour(cell.fg, "white")
    paper = _colour(cell.bg, ground)
    if cell.reverse:
        ink, paper = paper, ink
    tile = Image.new("RGB", (WIDTH, HEIGHT), paper)
    draw = ImageDraw.Draw(tile)
    middle = WIDTH // 2, HEIGHT // 2
    ends = {"l": (0, middle[1]), "r": (WIDTH, middle[1]), "u": (middle[0], 0), "d": (middle[0], HEIGHT)}
    if sides := LINES.get(cell.data) or HEAVY_LINES.get(cell.data):
        for side in sides:
            draw.line(sorted((middle, ends[side])), ink, 2 if cell.data in LINES else 6)
    elif "▁" <= cell.data <= "█":
        draw.rectangle((0, HEIGHT * (ord("█") - ord(cell.data)) // 8, WIDTH, HEIGHT), ink)
    elif "▉" <= cell.data <= "▏":
        draw.rectangle((0, 0, WIDTH * (ord("▐") - ord(cell.data)) // 8, HEIGHT), ink)
    else:
        draw.text((0, 1), cell.data, ink, _font(cell.bold))
    for is_drawn, y in ((cell.underscore, HEIGHT - 5), (cell.strikethrough, middle[1])):
        if is_drawn:
            draw.line((0, y, WIDTH, y), ink, 2)
    return tile.reduce(SCALE)
