"""slhlab faults."""

import typer

from slhlab.cli.commands.faults import analyse, forge, inject, sweep


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Inject faults, grade their outcomes and test countermeasures.", rich_markup_mode=None
    )
    for command in (sweep.sweep, inject.inject, forge.forge, analyse.analyse):
        group.command()(command)
    app.add_typer(group, name="faults")
