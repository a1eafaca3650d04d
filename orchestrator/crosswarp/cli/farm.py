"""`head` and `agent`."""

import contextlib
import signal
import sys
from typing import Annotated

import typer

from crosswarp.cli.options import DeclareOption, HeadOption, HomeOption, Place, TokenOption

DEFAULT_ADDRESS = "127.0.0.1:8470"


def head(
    context: typer.Context,
    listen: Annotated[
        str, typer.Option("--listen", metavar="HOST:PORT", help="0.0.0.0 opens it to the lab.")
    ] = DEFAULT_ADDRESS,
    advertise: Annotated[
        str | None, typer.Option("--advertise", metavar="HOST", help="The address at which agents reach this host.")
    ] = None,
    ray_port: Annotated[int, typer.Option("--ray-port", min=0, max=65535, help="Ray's main port. 0 takes any.")] = 0,
    head: HeadOption = None,
    token: TokenOption = None,
    home: HomeOption = None,
) -> None:
    """Start a farm's head: the API, the queue and the Ray cluster."""
    from crosswarp.head import standing

    place = Place(context, head, token, home)
    standing.run(place.home(), listen, place.token, advertise, ray_port)


def agent(
    context: typer.Context,
    declare: DeclareOption = None,
    label: Annotated[
        list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="A label for jobs' `requires`.")
    ] = None,
    name: Annotated[str | None, typer.Option("--name", help="Its name on the farm. [default: the host's]")] = None,
    head: HeadOption = None,
    token: TokenOption = None,
    home: HomeOption = None,
) -> None:
    """Offer this host's cards to a head."""
    from crosswarp_agent.cluster.guard import host_environment
    from crosswarp_agent.configuration import describe_agent
    from crosswarp_agent.supervisor import describe_host, supervise

    place, env = Place(context, head, token, home), host_environment()
    registration, warnings = describe_agent(place.home(), env, declare or [], label or [], name)
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print("Cards: " + ", ".join(card.gpu_type + " (declared)" * card.declared for card in registration.cards))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        supervise(
            registration,
            describe_host(registration, place.home(), env, place.head or DEFAULT_ADDRESS, place.token or ""),
            print,
        )


def register(app: typer.Typer) -> None:
    for command in (head, agent):
        app.command()(command)
