"""`repro`, `rerun` and `bisect`."""

import typer


def register(app: typer.Typer) -> None:
    pass
