"""What `mmda adapt` is asked for, and what it works out from that."""

from dataclasses import dataclass, field
from types import ModuleType
from typing import Any


@dataclass
class Request:
    """The arguments of `mmda adapt` that decide its result."""

    config: str
    target: str
    checkpoint: str | None = None
    method: str = 'default'
    steps: int | None = None
    target_val: list[str] | None = None
    amp: bool = False
    seed: int | None = None
    cfg_options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass
class Plan:
    task: ModuleType
    stock: dict[str, Any]  # the user's config, whole
    classes: list[str]
    entries: dict[str, Any] = field(default_factory=dict)  # of the adaptation config, which inherits `stock`
    scoring: dict[str, tuple[dict, list[dict]]] = field(default_factory=dict)  # a data set and metrics, by title
    notes: list[str] = field(default_factory=list)
