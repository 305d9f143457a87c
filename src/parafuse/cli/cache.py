"""`parafuse cache`: show the size of the cache, or clear it."""

import argparse

from parafuse.io.text_tables import TextTable, print_tables
from parafuse.runtime import cache


def run(arguments: list[str]) -> None:
    """Clear the sections that `arguments` select, then print the size of each section."""
    options = _build_parser().parse_args(arguments)
    if options.clear is not None:
        for section in options.clear or cache.SECTIONS.keys() - {cache.CORPORA_SECTION}:
            cache.clear_section(section)
    sizes = {section: cache.get_entry_sizes(section) for section in cache.SECTIONS}
    sizes["total"] = [size for section_sizes in sizes.values() for size in section_sizes]
    rows = [
        [
            name,
            cache.SECTIONS.get(name, ""),
            f"{len(file_sizes):,}",
            f"{sum(file_sizes) / 1e6:,.1f}",
        ]
        for name, file_sizes in sizes.items()
    ]
    table = TextTable(
        "The cache", ["section", "contents", "files", "MB"], rows, label_column_count=2
    )
    print_tables([table], [f"Directory: {cache.get_cache_directory()} (set by PARAFUSE_CACHE)"])


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("parafuse cache", description="Show the cache's size.")
    parser.add_argument(
        "--clear",
        nargs="*",
        choices=list(cache.SECTIONS),
        metavar="SECTION",
        help=f"delete these sections first; default: all but {cache.CORPORA_SECTION}",
    )
    return parser
