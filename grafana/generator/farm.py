"""Farm health: agents, cards and the queue."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from .frame import board, several
from .panels import COUNT, SECONDS, SHARE, Panel, colour_words, columns, link, listing, matrix, timeline, trend, worded
from .queries import JOBS, TYPES, by_type, coded, events, series

_STATES = {
    "idle": "green",
    "busy": "blue",
    "checking": "light-blue",
    "draining": "light-purple",
    "drained": "purple",
    "occupied": "yellow",
    "paused": "orange",
    "away": "dark-orange",
    "quarantined": "red",
}
_CARD = "{{gpu_type}} {{card}}"
_INFO = series("card_info", TYPES)


def _of_cards(expression: str) -> str:
    return f"max by (gpu_type, card) ({expression})"


def dashboard() -> Dashboard:
    leased = _of_cards(f"rate({series('card_busy_seconds_total', TYPES)}[$__rate_interval])")
    # A card that has never been leased has no counter, and still counts.
    busy = f"{leased} or {_of_cards(_INFO)} * 0"
    state = f"max by (card, state) ({series('card_state', TYPES)} == 1)"
    facts = f"max by (card, gpu_type, agent, model, driver, declared) ({_INFO})"
    agents = "max by (agent, host, crosswarp, python, ray) (crosswarp_agent_info)"
    waits = f"sum by (gpu_type, le) (increase({series('queue_wait_seconds_bucket', TYPES)}[1h]))"
    to_farm = [link("The farm and its queue", "/farm")]
    panels: list[Panel] = [
        matrix(
            "Cards by state",
            "Now.",
            by_type(series("cards", TYPES), "state") + " > 0",
            COUNT,
            "state",
        ).data_links([*to_farm]),
        worded(
            listing(
                "Agents",
                "Every agent that has ever joined.",
                f"{agents} + on (agent) group_left () max by (agent) (crosswarp_agent_up)",
                {
                    "agent": "agent",
                    "Value": "state",
                    "host": "host",
                    "crosswarp": "Crosswarp",
                    "python": "Python",
                    "ray": "Ray",
                },
            ),
            {"down": "red", "up": "green"},
        ),
        timeline(
            "What each card did",
            "Its state at each step. The head's timeline has every lease.",
            _of_cards(coded("card_state", TYPES, "state", list(_STATES))),
            _CARD,
            _STATES,
        )
        .links([link("Timeline", "/timeline")])
        .span(24)
        .height(10),
        trend(
            "Busy",
            "The share of time for which a type's cards were leased.",
            f"clamp_max(avg by (gpu_type) ({busy}), 1)",
            SHARE,
            "{{gpu_type}}",
        ).max(1),
        trend(
            "Tests a minute",
            "Of the chosen jobs, narrowed runs included.",
            by_type(f"rate({series('tests_total', JOBS)}[$__rate_interval])") + " * 60",
            "short",
            "{{type}}",
        ),
        trend("Lanes waiting", "Lanes with no lease.", by_type(series("lanes_waiting", TYPES)), COUNT, "{{type}}").span(
            8
        ),
        trend(
            "Longest wait",
            "Among the lanes that were waiting then.",
            by_type(series("queue_longest_wait_seconds", TYPES), combine="max"),
            SECONDS,
            "{{type}}",
        ).span(8),
        trend(
            "Wait for a card, 90th percentile",
            "Among the lanes that got one in the hour before, estimated from buckets.",
            f"histogram_quantile(0.9, {waits}) >= 0",
            SECONDS,
            "{{gpu_type}}",
        ).span(8),
        trend(
            "Memory in use",
            "By anyone, on the cards whose driver tells.",
            _of_cards(series("card_memory_used_bytes", TYPES)),
            "bytes",
            _CARD,
        ).span(8),
        trend(
            "Temperature",
            "On the cards whose driver tells.",
            _of_cards(series("card_temperature_celsius", TYPES)),
            "celsius",
            _CARD,
        ).span(8),
        columns(
            "Driver faults",
            "Fault lines in the kernel log, on the agents that can read theirs.",
            f"sum by (gpu_type, card) ({events(series('card_driver_faults_total', TYPES), '$__rate_interval')})",
            _CARD,
        ).span(8),
        colour_words(
            listing(
                "Cards",
                "A declared card was stated, not detected.",
                f"{facts} * on (card) group_left (state) {state}",
                {
                    "card": "card",
                    "gpu_type": "type",
                    "state": "state",
                    "agent": "agent",
                    "model": "model",
                    "driver": "driver",
                    "declared": "declared",
                },
            ),
            "state",
            _STATES,
        )
        .links([*to_farm])
        .span(24),
    ]
    return board(
        "farm",
        "farm health",
        "Agents, cards and the queue.",
        [several("job_name", "Job", "crosswarp_runs_total"), several("gpu_type", "GPU type", "crosswarp_cards")],
        {"Farm and queue": "/farm", "Timeline": "/timeline"},
        panels,
        since="24h",
    )
