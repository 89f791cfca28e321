"""A terminal's cells as a PNG."""

import re

from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT, MARGIN, SCALE = 20, 42, 20, 2
# Lines are drawn, not typeset, so that they meet as they do in a terminal. Each is the sides that it reaches.
LINES = {"─": "lr", "│": "ud", "╭": "rd", "╮": "ld", "╰": "ru", "╯": "lu"}


def save_picture(screen, path):
    fonts = {bold: ImageFont.truetype(f"DejaVuSansMono{'-Bold' * bold}.ttf", 33) for bold in (False, True)}

    def colour(name, default):
        return f"#{name}" if re.fullmatch("[0-9a-f]{6}", name) else default

    ground = colour(screen.buffer[0][0].bg, "black")
    image = Image.new("RGB", (screen.columns * WIDTH + 2 * MARGIN, screen.lines * HEIGHT + 2 * MARGIN), ground)
    draw = ImageDraw.Draw(image)
    for row in range(screen.lines):
        for column in range(screen.columns):
            cell, x, y = screen.buffer[row][column], MARGIN + column * WIDTH, MARGIN + row * HEIGHT
            ink, paper = (colour(cell.fg, "white"), colour(cell.bg, ground))[:: -1 if cell.reverse else 1]
            draw.rectangle((x, y, x + WIDTH - 1, y + HEIGHT - 1), paper)
            middle = x + WIDTH // 2, y + HEIGHT // 2
            ends = {"l": (x, middle[1]), "r": (x + WIDTH, middle[1]), "u": (middle[0], y), "d": (middle[0], y + HEIGHT)}
            for side in LINES.get(cell.data, ""):
                draw.line(sorted((middle, ends[side])), ink, 2)
            if "▁" <= cell.data <= "█":
                draw.rectangle((x, y + HEIGHT * (0x2588 - ord(cell.data)) // 8, x + WIDTH - 1, y + HEIGHT - 1), ink)
            elif cell.data not in LINES:
                draw.text((x, y + 1), cell.data, ink, fonts[cell.bold])
    image.reduce(SCALE).save(path, optimize=True)
