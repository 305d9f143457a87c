"""Independent writers of annotation files. Tiers are given as {name: [(start, end, text)]}."""

from xml.sax.saxutils import escape, quoteattr

from parafuse.samples import Event

THREE_EVENTS = (Event(0.2, 0.55, "laugh"), Event(0.8, 1.1, "sigh"), Event(1.3, 1.6, "laugh"))
THREE_SPANS = [(event.start, event.end, event.kind) for event in THREE_EVENTS]


def format_short_textgrid(tiers, duration=2):
    """Return `tiers` in Praat's short text format."""

    def quote_text(text):
        return '"' + text.replace('"', '""') + '"'

    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, duration, "<exists>"]
    lines.append(len(tiers))
    for name, spans in tiers.items():
        lines += ['"IntervalTier"', quote_text(name), 0, duration, len(spans)]
        lines += [value for start, end, text in spans for value in (start, end, quote_text(text))]
    return "".join(f"{line}\n" for line in lines)


def format_eaf(tiers, media=()):
    """Return `tiers` as ELAN XML. `media` are pairs of a file name and a TIME_ORIGIN."""
    slots, body = [], ""
    for name, spans in tiers.items():
        body += f"<TIER TIER_ID={quoteattr(name)}>"
        for start, end, text in spans:
            index = len(slots)
            slots += [start, end]
            body += (
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{index}" '
                f'TIME_SLOT_REF1="t{index}" TIME_SLOT_REF2="t{index + 1}">'
                f"<ANNOTATION_VALUE>{escape(text)}</ANNOTATION_VALUE>"
                "</ALIGNABLE_ANNOTATION></ANNOTATION>\n"
            )
        body += "</TIER>"
    header = "".join(f'<MEDIA_DESCRIPTOR MEDIA_URL="{n}" TIME_ORIGIN="{o}"/>' for n, o in media)
    order = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="t{index}" TIME_VALUE="{round(1000 * time)}"/>\n'
        for index, time in enumerate(slots)
    )
    return (
        f"<ANNOTATION_DOCUMENT><HEADER>{header}</HEADER><TIME_ORDER>{order}</TIME_ORDER>{body}"
        "</ANNOTATION_DOCUMENT>"
    )
