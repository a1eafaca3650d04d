"""The loop that turns waiting lanes into leases, attends each lease, and ends lanes."""

import asyncio
import contextlib
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Sequence

from crosswarp.head.cluster import Cluster, LeaseLostError
from crosswarp.head.dispatch import MOST_BARREN_LEASES, Replies
from crosswarp.head.intake import Admitted
from crosswarp.head.ledger import Lane, Lease, Ledger
from crosswarp.head.observers import Held, Observer
from crosswarp.head.roster import Roster
from crosswarp.head.scheduler import Demand, Grant, Offer, place
from crosswarp.store.database import transaction
from crosswarp_jobs.events import EVENT, Ended, Order, Problem, Stop
from crosswarp_jobs.farm import CORES, CardStatus, card_resource
from crosswarp_jobs.gpu_types import CPU
from crosswarp_jobs.units import format_duration

_TICK_SECONDS = 0.25
_ABORT_SECONDS = 15.0

log = logging.getLogger("crosswarp")


class Coordinator:
    def __init__(self, ledger: Ledger, roster: Roster, owner: str) -> None:
        self.ledger, self.roster = ledger, roster
        self.cluster: Cluster | None = None
        self.observers: list[Observer] = []
        self._owner = owner
        self.held: dict[int, Held] = {}
        self._prepared: set[tuple[str, str]] = set()
        self._wake = asyncio.Event()

    def submit(self, admitted: Admitted) -> int:
        with transaction(self.ledger.db):
            number = self.ledger.journal.add_run(
                admitted.name, admitted.narrowed, self._owner, admitted.submission, admitted.lanes
            )
            self._read_runs()
            self._refuse_the_impossible(self.ledger.runs[number].lanes)
        log.info("Run %d: %s, %d lanes.", number, admitted.name, len(admitted.lanes))
        self.wake()
        return number

    def wake(self) -> None:
        self._wake.set()

    def open_lease(self, lease: int) -> Lease | None:
        return self.held[lease].lease if lease in self.held else None

    def cards(self) -> list[CardStatus]:
        holders = {each.grant.card: each.lease.lane for each in self.held.values()}
        return [
            card.model_copy(update={"state": "busy", "run": str(lane.run.id), "lane": lane.spec.id})
            if (lane := holders.get(card.id))
            else card
            for card in self.roster.statuses()
        ]

    def waiting(self) -> Counter[str]:
        leased = {each.lease.lane for each in self.held.values()}
        return Counter(lane.spec.gpu_type for lane in self.ledger.lanes() if lane not in leased)

    async def run(self) -> None:
        """An error in any lease's task ends the head, rather than let memory and database disagree."""
        async with asyncio.TaskGroup() as self._tasks:
            while True:
                self._wake.clear()
                if self.cluster:
                    self.roster.observe(await self.cluster.alive_nodes())
                self._tick()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), _TICK_SECONDS / (5 if self.roster.anyone_joining else 1))

    def _read_runs(self) -> None:
        for row in self.ledger.state.unfinished_runs():
            if row["owner"] == self._owner:
                run = self.ledger.runs.get(row["id"]) or self.ledger.load(row)
                run.cancelled = bool(row["cancel_requested"])

    def _refuse_the_impossible(self, lanes: Sequence[Lane]) -> None:
        """A run that names a type which the farm has never had ends at once, before it uses a card."""
        farm = self.roster.types()
        absent = [lane for lane in lanes if lane.spec.needs_card and lane.spec.gpu_type not in farm.had]
        missing = ", ".join(dict.fromkeys(lane.spec.gpu_type for lane in absent))
        for lane in lanes if absent else ():
            message = f"This farm has never had a card of type {lane.spec.gpu_type}. {farm.describe()}"
            if lane not in absent:
                message = f"Not started, since this farm has never had {missing}. Choose types with --gpu."
            self.ledger.give_up(lane, Problem(message=message, farm=True))

    def _tick(self) -> None:
        self._read_runs()
        for observer in self.observers:
            observer.tick()
        for active in self.held.values():
            overdue = active.aborted_at is not None and time.time() - active.aborted_at > _ABORT_SECONDS
            if active.task and (overdue or self.roster.node_state(active.lease.agent.node) == "gone"):
                active.task.cancel()
        offers = self.roster.offers()
        for lane in self.ledger.lanes():
            self._review(lane, offers)
        keys = {run.key for run in self.ledger.runs.values()}
        self._prepared = {pair for pair in self._prepared if pair[0].partition("/")[0] in keys}
        lanes = {lane.id: lane for lane in self.ledger.lanes()}
        held = [grant for each in self.held.values() for grant in each.grants]
        demands = [_demand(lane, held) for lane in lanes.values() if lane.dispatch.wants]
        leases: dict[object, list[Grant]] = defaultdict(list)
        for grant in [] if self._objection() else place(demands, offers, held, self._prepared):
            together = grant.card and grant.demand.gpu_type == CORES
            leases[grant.demand.lane, grant.agent, CORES if together else grant.card].append(grant)
        for grants in leases.values():
            self._grant(lanes[grants[0].demand.lane], grants)
        for lane in lanes.values():
            self.ledger.set_state(lane, self._state(lane, offers))

    def _objection(self) -> str | None:
        return next(filter(None, (observer.objection() for observer in self.observers)), None)

    def _leases_of(self, lane: Lane) -> list[Held]:
        return [each for each in self.held.values() if each.lease.lane is lane]

    def _review(self, lane: Lane, offers: Sequence[Offer]) -> None:
        now, timeout, mine = time.time(), lane.spec.timeout, self._leases_of(lane)
        overran = lane.started_at is not None and now - lane.started_at > timeout.run
        if self._waits_only_for_its_own_run(lane):
            lane.waiting_since = now
        if lane.run.cancelled:
            lane.dispatch.closed = True
        elif overran and (mine or lane.dispatch.has_work):
            self._give_up(lane, f"The lane ran past timeout.run ({format_duration(timeout.run)}).")
        elif lane.dispatch.has_work and not mine and now - lane.waiting_since > timeout.queue:
            limit = format_duration(timeout.queue)
            self._give_up(lane, f"No card came within timeout.queue ({limit}): {self._why_waiting(lane, offers)}.")
        elif lane.dispatch.has_work and lane.dispatch.barren_leases >= MOST_BARREN_LEASES:
            self._give_up(lane, f"{MOST_BARREN_LEASES} leases in a row ended before any test started.")
        for active in mine:
            unneeded = active.grant.card is None and not any(each.dispatch.has_work for each in _sharing(lane))
            if active.aborted_at is None and (lane.run.cancelled or overran or unneeded):
                active.aborted_at = now
                active.remote.deliver(Stop(when="now"))
        if not mine and not lane.dispatch.has_work:
            self.ledger.end_lane(lane)
            log.info("Run %d, lane %s: %s.", lane.run.id, lane.spec.id, lane.verdict)
            for observer in self.observers if lane.run.id not in self.ledger.runs else ():
                observer.run_ended(lane.run)

    def _give_up(self, lane: Lane, message: str) -> None:
        self.ledger.give_up(lane, Problem(message=message, farm=True))

    def _waits_only_for_its_own_run(self, lane: Lane) -> bool:
        """Starting Ray, and the run's other lanes taking their turns, are not time in the queue."""
        folder = lane.spec.files_read_back()
        others = (each.lease.lane for each in self.held.values() if each.lease.lane.run is lane.run)
        return self.cluster is None or any(
            (_needs(other), other.spec.requires) == (_needs(lane), lane.spec.requires)
            or (folder and other.spec.files_read_back() == folder)
            for other in others
        )

    def _why_waiting(self, lane: Lane, offers: Sequence[Offer]) -> str:
        if objection := self._objection():
            return objection
        demand, what = _demand(lane, []), f"{lane.spec.gpu_type} card" if lane.spec.needs_card else "core"
        if any(map(demand.accepts, offers)):
            return f"every {what} is in use" + (", or the lane's folder is" if demand.folder else "")
        if lane.spec.requires and not any(map(demand.accepts, self.roster.offers(away=True))):
            return f"no agent with a {what} has " + ", ".join(f"{k}={v}" for k, v in lane.spec.requires.items())
        return f"every agent with a {what} is away"

    def _state(self, lane: Lane, offers: Sequence[Offer]) -> str:
        if any(each.grant.card for each in self._leases_of(lane)):
            return "collecting" if lane.dispatch.ids is None and lane.dispatch.divisible else "running"
        if any(self._leases_of(each) for each in _sharing(lane) if each.state == "preparing" or each is lane):
            return "preparing"
        if self.cluster is None or self.roster.anyone_joining:
            return "queued"
        return f"waiting: {self._why_waiting(lane, offers)}"

    def _grant(self, lane: Lane, grants: list[Grant]) -> None:
        assert self.cluster is not None
        agent, name = self.roster.agents[grants[0].agent], grants[0].card
        card, cores, resources = None, 0, {}
        if name and lane.spec.needs_card:
            card = self.roster.cards()[name][1]
            resources = {card_resource(card): 1}
        elif name:
            # The cpu card's variables hide every GPU, but the card itself stays free.
            card = next(each for each in agent.cards if each.gpu_type == CPU).model_copy(update={"declared": False})
            name, cores, resources = f"{agent.name}/{CORES}", len(grants), {CORES: len(grants)}
        lease = self.ledger.open_lease(lane, agent, name, card, cores)
        builds = lane.builds if card else []
        order = Order(lease=lease.id, run_key=lane.run.key, lane=lane.spec, card=card, cores=cores, builds=builds)
        self.held[lease.id] = active = Held(lease, grants, self.cluster.start(order, agent.node, resources))
        self._tasks.create_task(self._attend(active))
        for observer in self.observers:
            observer.lease_began(active)

    async def _attend(self, active: Held) -> None:
        active.task = asyncio.current_task()
        lease, acknowledged, ended, problems = active.lease, 0, False, list[Problem]()
        try:
            while not ended:
                batch = await active.remote.events_after(acknowledged)
                if events := [(sequence, EVENT.validate_json(text)) for sequence, text in batch]:
                    self._reply(self.ledger.commit(lease, events))
                    acknowledged, ended = events[-1][0], isinstance(events[-1][1], Ended)
                    problems += [event for _, event in events if isinstance(event, Problem)]
                    for observer in self.observers:
                        observer.committed(active, [event for _, event in events])
        except LeaseLostError as error:
            log.warning("Lease %d on %s was lost: %s", lease.id, lease.agent.name, str(error).partition("\n")[0])
        finally:
            active.remote.kill()
            del self.held[lease.id]
            lost = not ended and active.aborted_at is None
            self._reply(self.ledger.end_lease(lease, lost=lost))
            for observer in self.observers:
                observer.lease_ended(active, lost=lost)
            if active.grant.card is None and active.aborted_at is None:
                self._after_preparing(active, problems, ended)
            self.wake()

    def _after_preparing(self, active: Held, problems: Sequence[Problem], ended: bool) -> None:
        lane = active.lease.lane
        for other in _sharing(lane):
            for problem in problems if other.verdict is None else ():
                self.ledger.give_up(other, problem)
        if not ended:
            lane.dispatch.barren_leases += 1
        elif not problems:
            self._prepared.add((str(active.grant.demand.preparation), active.grant.agent))

    def _reply(self, replies: Replies) -> None:
        for lease, instruction in replies:
            if lease in self.held:
                self.held[lease].remote.deliver(instruction)


def _sharing(lane: Lane) -> list[Lane]:
    """The lanes of its run with the same workspace, itself included."""
    return [other for other in lane.run.lanes if other.workspace == lane.workspace]


def _needs(lane: Lane) -> str:
    return lane.spec.gpu_type if lane.spec.needs_card else CORES


def _demand(lane: Lane, held: Sequence[Grant]) -> Demand:
    spec, wants = lane.spec, lane.dispatch.wants
    if not spec.needs_card and isinstance(spec.workers, int):
        wants = min(wants, spec.workers - sum(grant.demand.lane == lane.id for grant in held if grant.card))
    preparation = f"{lane.run.key}/{lane.workspace}" if spec.preparation.takes_time else None
    return Demand(lane.id, _needs(lane), wants, spec.divisible, spec.requires, preparation, spec.files_read_back())
