"""Write the manual's tables of options from their declarations: python tools/option_tables.py

A page asks for a table with these two lines. Names after the class choose some of its options.

    <!-- options: pycrfpp.training.options.Options [NAME ...] -->
    <!-- end -->
"""

import dataclasses
import pkgutil
import re
from pathlib import Path
from typing import Any

_TABLE = re.compile(r"^(<!-- options: (.*?) -->\n).*?^(?=<!-- end -->)", re.MULTILINE | re.DOTALL)


def with_tables(page: str) -> str:
    """Return the page with each of its tables made anew."""
    return _TABLE.sub(lambda found: found[1] + _table(*found[2].split()), page)


def _table(settings: str, *names: str) -> str:
    fields = {field.name: field for field in dataclasses.fields(pkgutil.resolve_name(settings))}
    rows = [_row(fields[name]) for name in names or fields if "help" in fields[name].metadata]
    return "\n".join(["", "| Option | Default | Meaning |", "|---|---|---|", *rows, "", ""])


def _row(field: "dataclasses.Field[Any]") -> str:
    details, default = field.metadata, field.default
    names = ", ".join(f"`{name}`" for name in (field.name, details.get("flag")) if name)
    if default is None or isinstance(default, bool):
        default = {None: "", False: "off", True: "on"}[default]
    else:
        default = f"`{default}`" if isinstance(default, str) else f"{default:g}"
    meaning = details["help"].replace("|", r"\|")
    if "choices" in details:
        meaning += " (" + ", ".join(f"`{choice}`" for choice in details["choices"]) + ")"
    return f"| {names} | {default} | {meaning} |"


if __name__ == "__main__":
    for path in (Path(__file__).parents[1] / "docs").glob("*.md"):
        path.write_text(with_tables(path.read_text("utf-8")), "utf-8", newline="\n")
