#!/usr/bin/env python3
"""Draws a terminal's contents as a picture.

usage: tmux capture-pane -e -p | render.py OUT.png [--light] [--title TEXT] [--size COLUMNSxROWS]
"""

import argparse
import re
import sys
import unicodedata
from dataclasses import dataclass, replace
from functools import cache

from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
Box = tuple[int, int, int, int]

FONT_SIZE, CELL_WIDTH, CELL_HEIGHT, BASELINE = 20, 12, 24, 19
MARGIN, TITLE_HEIGHT, STROKE = 16, 36, 2
SMOOTHING = 4  # curves are drawn this much larger, then reduced


def colours(text: str) -> list[Colour]:
    return [(int(word[:2], 16), int(word[2:4], 16), int(word[4:], 16)) for word in text.split()]


@dataclass(frozen=True)
class Theme:
    ink: Colour
    paper: Colour
    basic: list[Colour]

    def indexed(self, index: int) -> Colour:
        """One of xterm's 256 colours."""
        if index < 16:
            return self.basic[index]
        if index >= 232:
            grey = 8 + 10 * (index - 232)
            return grey, grey, grey
        red, green, blue = ((0, 95, 135, 175, 215, 255)[(index - 16) // step % 6] for step in (36, 6, 1))
        return red, green, blue


DARK = Theme(
    (0xD8, 0xDC, 0xE2),
    (0x16, 0x18, 0x1D),
    colours(
        "20232a e5646e 8fc573 e3bd6b 5fa8ee c67be0 52b9c5 c8ccd4 "  # the plain eight, then the bright
        "6b7280 ff8590 aee591 ffd98a 84c1ff e09cf7 78d8e3 ffffff"
    ),
)
LIGHT = Theme(
    (0x24, 0x28, 0x2E),
    (0xFF, 0xFF, 0xFF),
    colours(
        "000000 c4232f 23792f 946800 1259c9 8a3cc4 147b85 bfc3c9 "  # the plain eight, then the bright
        "6b7280 e0424d 35963f b58500 3577e6 a55ee0 2a98a3 ffffff"
    ),
)


@dataclass(frozen=True)
class Style:
    ink: Colour | None = None
    paper: Colour | None = None
    bold: bool = False
    dim: bool = False
    italic: bool = False
    underline: bool = False
    reverse: bool = False
    strike: bool = False

    def resolve(self, theme: Theme) -> tuple[Colour, Colour]:
        ink, paper = self.ink or theme.ink, self.paper or theme.paper
        if self.dim:
            ink = blend(ink, paper, 0.42)
        return (paper, ink) if self.reverse else (ink, paper)


def blend(a: Colour, b: Colour, share_of_b: float) -> Colour:
    red, green, blue = (round(x + (y - x) * share_of_b) for x, y in zip(a, b, strict=True))
    return red, green, blue


def restyle(style: Style, parameters: str, theme: Theme) -> Style:
    """The style after one "select graphic rendition" sequence."""
    flags = {1: "bold", 2: "dim", 3: "italic", 4: "underline", 7: "reverse", 9: "strike"}
    codes = iter(int(code.split(":")[0] or 0) for code in parameters.split(";"))
    fields = vars(style).copy()
    for code in codes:
        side = "paper" if code // 10 in (4, 10) else "ink"
        if code == 0:
            fields = vars(Style()).copy()
        elif code in flags:
            fields[flags[code]] = True
        elif code == 22:
            fields.update(bold=False, dim=False)
        elif code - 20 in flags:
            fields[flags[code - 20]] = False
        elif code in (38, 48):
            fields[side] = theme.indexed(next(codes)) if next(codes) == 5 else (next(codes), next(codes), next(codes))
        elif code in (39, 49):
            fields[side] = None
        elif code // 10 in (3, 4, 9, 10):
            fields[side] = theme.basic[code % 10 + (8 if code >= 90 else 0)]
    return replace(style, **fields)


# With the alternate character set on (shift out), tmux gives line drawing as these letters.
ALTERNATE = str.maketrans("jklmnqtuvwxa`~0,+.-", "┘┐┌└┼─├┤┴┬│▒◆·█←→↓↑")


def parse(capture: str, theme: Theme) -> list[list[tuple[str, Style]]]:
    """Rows of cells. A wide character is followed by an empty cell."""
    rows: list[list[tuple[str, Style]]] = [[]]
    style, alternate = Style(), False
    for match in re.finditer(r"\x1b\[([\d;:]*)m|(.)", capture.removesuffix("\n"), re.DOTALL):
        char = match[2]
        if char is None:
            style = restyle(style, match[1], theme)
        elif char == "\n":
            rows.append([])
        elif char in "\x0e\x0f":
            alternate = char == "\x0e"
        elif unicodedata.combining(char) and rows[-1]:
            rows[-1][-1] = (rows[-1][-1][0] + char, style)
        else:
            rows[-1].append((char.translate(ALTERNATE) if alternate else char, style))
            if unicodedata.east_asian_width(char) in "WF":
                rows[-1].append(("", style))
    return rows


@cache
def font(bold: bool = False, italic: bool = False, size: int = FONT_SIZE) -> ImageFont.FreeTypeFont:
    variant = "Bold" * bold + "Oblique" * italic
    try:
        return ImageFont.truetype(f"DejaVuSansMono{'-' * bool(variant)}{variant}.ttf", size)
    except OSError:
        if not italic:
            raise
        return font(bold, False, size)  # Debian ships the oblique faces apart


def line_arms(char: str) -> dict[str, int]:
    """For a solid box-drawing character, the stroke of each arm, read from its Unicode name."""
    name = unicodedata.name(char, "")
    if not name.startswith("BOX DRAWINGS") or re.search("DASH|DOUBLE|DIAGONAL", name):
        return {}
    sides = dict(HORIZONTAL=["LEFT", "RIGHT"], VERTICAL=["UP", "DOWN"])
    arms, stroke = {}, STROKE
    for clause in name.split(" AND "):
        stroke = 2 * STROKE if "HEAVY" in clause else STROKE if "LIGHT" in clause else stroke
        for word in re.findall(r"\b(?:UP|DOWN|LEFT|RIGHT|HORIZONTAL|VERTICAL)\b", clause):
            arms.update(dict.fromkeys(sides.get(word, [word]), stroke))
    return arms


def line_boxes(arms: dict[str, int]) -> list[Box]:
    x, y = CELL_WIDTH // 2, CELL_HEIGHT // 2
    boxes = []
    for arm, stroke in arms.items():
        left, top, right, bottom = x - stroke // 2, y - stroke // 2, x + stroke // 2, y + stroke // 2
        reach = dict(
            UP=(left, 0, right, bottom),
            DOWN=(left, top, right, CELL_HEIGHT),
            LEFT=(0, top, right, bottom),
            RIGHT=(left, top, CELL_WIDTH, bottom),
        )
        boxes.append(reach[arm])
    return boxes


def block_boxes(char: str) -> list[Box]:
    width, height, code = CELL_WIDTH, CELL_HEIGHT, ord(char)
    if 0x2581 <= code <= 0x2588:
        return [(0, height - height * (code - 0x2580) // 8, width, height)]
    if 0x2589 <= code <= 0x258F:
        return [(0, 0, round(width * (0x2590 - code) / 8), height)]
    others = {
        "▀": (0, 0, width, height // 2),
        "▐": (width // 2, 0, width, height),
        "▔": (0, 0, width, height // 8),
        "▕": (width - STROKE, 0, width, height),
    }
    return [others[char]] if char in others else []


def rounded_corner(arms: dict[str, int]) -> Image.Image:
    """The cell holds one corner of a rounded rectangle, whose other three lie outside it."""
    width, height, stroke = (size * SMOOTHING for size in (CELL_WIDTH, CELL_HEIGHT, STROKE))
    mask = Image.new("L", (width, height))
    outline = ((width - stroke) // 2, (height - stroke) // 2, 3 * width, 3 * height)
    ImageDraw.Draw(mask).rounded_rectangle(outline, (width + stroke) // 2, outline=255, width=stroke)
    if "LEFT" in arms:
        mask = mask.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    if "UP" in arms:
        mask = mask.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    return mask.reduce(SMOOTHING)


@cache
def glyph(text: str, bold: bool, italic: bool) -> Image.Image:
    """The coverage of a cell's text. Lines and blocks are drawn here, as the font's do not fill the cell."""
    arms = line_arms(text[0])
    if text[0] in "╭╮╯╰":
        return rounded_corner(arms)
    if text[0] in "░▒▓":
        return Image.new("L", (CELL_WIDTH, CELL_HEIGHT), 64 * (1 + "░▒▓".index(text[0])))
    mask = Image.new("L", (2 * CELL_WIDTH, CELL_HEIGHT))
    boxes = line_boxes(arms) or block_boxes(text[0])
    for box in boxes:
        mask.paste(255, box)
    if not boxes:
        face = font(bold and text.isascii(), italic and text.isascii())  # the other faces lack many symbols
        ImageDraw.Draw(mask).text((0, BASELINE), text, 255, face, anchor="ls")
    return mask


def draw_title(image: Image.Image, title: str, theme: Theme) -> None:
    image.paste(blend(theme.paper, theme.ink, 0.09), (0, 0, image.width, TITLE_HEIGHT))
    centre = (image.width / 2, TITLE_HEIGHT / 2)
    ImageDraw.Draw(image).text(centre, title, blend(theme.ink, theme.paper, 0.15), font(size=17), anchor="mm")


def render(capture: str, size: tuple[int, int] | None = None, title: str = "", theme: Theme = DARK) -> Image.Image:
    rows = parse(capture, theme)
    columns, row_count = size or (max(map(len, rows)), len(rows))
    top = MARGIN + (TITLE_HEIGHT if title else 0)
    image = Image.new("RGB", (columns * CELL_WIDTH + 2 * MARGIN, top + row_count * CELL_HEIGHT + MARGIN), theme.paper)
    cells = [
        (MARGIN + column * CELL_WIDTH, top + line * CELL_HEIGHT, text, style)
        for line, row in enumerate(rows)
        for column, (text, style) in enumerate(row)
    ]
    for x, y, _, style in cells:  # all backgrounds first, as a glyph may reach into the next cell
        image.paste(style.resolve(theme)[1], (x, y, x + CELL_WIDTH, y + CELL_HEIGHT))
    for x, y, text, style in cells:
        ink = style.resolve(theme)[0]
        if text.strip():
            image.paste(ink, (x, y), glyph(text, style.bold, style.italic))
        for wanted, offset in ((style.underline, BASELINE + 2), (style.strike, CELL_HEIGHT // 2)):
            if wanted:
                image.paste(ink, (x, y + offset, x + CELL_WIDTH, y + offset + 1))
    if title:
        draw_title(image, title, theme)
    return image


def main() -> None:
    parser = argparse.ArgumentParser(description="Draws the output of `tmux capture-pane -e -p` as a picture.")
    parser.add_argument("out")
    parser.add_argument("--light", action="store_true", help="dark text on a light background")
    parser.add_argument("--title", default="")
    parser.add_argument("--size", metavar="COLUMNSxROWS", help="default: as large as the text")
    args = parser.parse_args()
    size = None
    if args.size:
        columns, rows = args.size.split("x")
        size = int(columns), int(rows)
    capture = sys.stdin.buffer.read().decode(errors="replace")
    render(capture, size, args.title, LIGHT if args.light else DARK).save(args.out)


if __name__ == "__main__":
    main()
