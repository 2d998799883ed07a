"""HTML from templates. Everything that is put into one is escaped."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("assets")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def write_page(path: Path, template: str, **values: Any) -> None:
    """Streamed, so a value may be an iterator that is larger than memory."""
    with path.open("xb") as file:
        _TEMPLATES.get_template(template).stream(values).dump(file, "utf-8")


def fill(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()
