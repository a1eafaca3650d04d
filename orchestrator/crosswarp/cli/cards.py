"""`gpus`."""

import typer

from crosswarp.cli.options import HeadOption, HomeOption, JsonOption, Place, TokenOption, print_json


def gpus(
    context: typer.Context,
    as_json: JsonOption = False,
    head: HeadOption = None,
    token: TokenOption = None,
    home: HomeOption = None,
) -> None:
    """List the farm's cards, or with no head this host's."""
    from crosswarp.reports import terminal

    with Place(context, head, token, home).records() as records:
        cards = records.cards()
    if as_json:
        print_json(cards)
    elif cards:
        terminal.print_cards(terminal.console(), cards)
    else:
        print("No agent has joined this farm yet. Start one with `crosswarp agent`.")


def register(app: typer.Typer) -> None:
    for command in (gpus,):
        app.command()(command)
