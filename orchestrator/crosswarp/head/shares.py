"""What the scheduler remembers: each user's GPU time, and who has gone without. No clock, no I/O."""

import dataclasses
from collections.abc import Iterable, Sequence

from crosswarp.head.demands import Demand, Grant
from crosswarp_jobs.farm import CORES

HALF_LIFE_SECONDS = 24 * 3600.0
RAISE, RAISE_SECONDS = 10, 900.0


class Shares:
    def __init__(self, now: float, stored: Iterable[tuple[str, float, float]] = ()) -> None:
        """`stored` has a user, their GPU seconds, and when that was so."""
        self.usage = {user: seconds * _decay(now - at) for user, seconds, at in stored}
        self._at = now
        self._unserved_since: dict[object, float] = {}

    def charge(self, held: Iterable[Grant], now: float) -> None:
        """For the time since the last call. A shared card's time is split among its holders."""
        left = _decay(now - self._at)
        self.usage = {user: seconds * left for user, seconds in self.usage.items()}
        holders: dict[str, list[Grant]] = {}
        for grant in held:
            for card in grant.cards if grant.demand.gpu_type != CORES else ():
                holders.setdefault(card, []).append(grant)
        for grants in holders.values():
            for grant in grants:
                seconds = max(0.0, now - max(self._at, grant.since)) / len(grants)
                self.usage[grant.demand.user] = self.usage.get(grant.demand.user, 0.0) + seconds
        self._at = now

    def age(self, demands: Sequence[Demand], held: Iterable[Grant], now: float) -> list[Demand]:
        """Raise the oldest of each set of like lanes that holds no card. Were all raised, a flood would pass all."""
        served, since, aged = {_kind(grant.demand) for grant in held if grant.cards}, {}, []
        for demand in demands:
            steps = 0
            if (kind := _kind(demand)) not in served and kind not in since:
                since[kind] = self._unserved_since.get(kind, now)
                steps = int((now - since[kind]) // RAISE_SECONDS)
            aged.append(dataclasses.replace(demand, raised=steps * RAISE) if steps > 0 else demand)
        self._unserved_since = since
        return aged

    def serve(self, grant: Grant) -> None:
        if grant.cards:
            self._unserved_since.pop(_kind(grant.demand), None)


def _kind(demand: Demand) -> object:
    return demand.user, demand.priority, demand.gpu_type, demand.count, demand.shared, *demand.requires.items()


def _decay(seconds: float) -> float:
    return float(0.5 ** (max(0.0, seconds) / HALF_LIFE_SECONDS))
