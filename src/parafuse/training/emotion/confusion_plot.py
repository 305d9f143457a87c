"""A confusion matrix as an image."""

from collections.abc import Sequence

import numpy as np

# Matplotlib's own font has no Chinese; these come with Linux desktops, macOS and Windows.
CJK_FONTS = (
    "Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei",
    "PingFang SC", "Hiragino Sans GB", "Microsoft YaHei",
)  # fmt: skip
MAX_CLASSES_WITH_COUNTS = 15


def plot_confusion(counts: np.ndarray, classes: Sequence[str], title: str) -> np.ndarray:
    """Return (true, predicted) `counts` as (height, width, 3) RGB, shaded by row fraction."""
    from matplotlib import font_manager, rc_context
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    installed = font_manager.get_font_names()
    fonts = ["DejaVu Sans", *(font for font in CJK_FONTS if font in installed)]
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    with rc_context({"font.family": fonts, "text.parse_math": False}):
        side = 2.5 + 0.35 * min(len(classes), 40)
        canvas = FigureCanvasAgg(Figure(figsize=(side, side), layout="constrained"))
        axes = canvas.figure.subplots()
        axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(classes)), classes, rotation=45, ha="right")
        axes.set_yticks(range(len(classes)), classes)
        axes.set(title=title, xlabel="predicted", ylabel="true")
        if len(classes) <= MAX_CLASSES_WITH_COUNTS:
            for row, column in zip(*counts.nonzero(), strict=True):
                colour = "white" if fractions[row, column] > 0.5 else "black"
                axes.text(column, row, counts[row, column], color=colour, ha="center", va="center")
        canvas.draw()  # type: ignore[no-untyped-call]
    return np.asarray(canvas.buffer_rgba())[..., :3]  # type: ignore[no-untyped-call]
