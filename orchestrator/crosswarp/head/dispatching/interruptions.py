"""Attempts that a card, a host or the head cut short: they decide nothing, until one test has had too many."""

import socket
import sqlite3
import time

from crosswarp.head.dispatching.dispatch import MOST_INTERRUPTIONS, Dispatch
from crosswarp.head.judging.verdicts import diagnose
from crosswarp.store.journal import Journal
from crosswarp.store.state import State
from crosswarp_jobs.events import Finished

_HEAD_STOPPED = "The head stopped while the test ran."
_EXCUSED = "This attempt is not held against the test."
_HOST_WENT_DOWN = "The head's host went down while the test ran on it"


def settle(event: Finished, dispatch: Dispatch) -> Finished:
    """An excused failure, as it is to be recorded."""
    if dispatch.on_last_chance(event.position):
        note = f"{event.excused}\nThe test's earlier attempts were cut short too, so it may be the cause."
        return event.model_copy(update={"final": True, "report": f"{event.report}\n\n{note}"})
    dispatch.interruptions[event.position] += 1
    report = f"{event.excused}\n{_EXCUSED}\n\n{event.report}"
    return event.model_copy(update={"outcome": "not_run", "final": False, "report": report, "ends_lane": ""})


def counted(db: sqlite3.Connection, lane: int) -> dict[int, int]:
    """How often each test was cut short in a way that it could have caused."""
    sql = (
        "SELECT position, count(*) FROM attempts WHERE lane = ? AND outcome = 'not_run' AND"
        " (report LIKE 'Agent % was lost while the test ran.' OR instr(report, ?) = 1 OR instr(report, ?)) GROUP BY 1"
    )
    return dict(map(tuple, db.execute(sql, (lane, _HOST_WENT_DOWN, _EXCUSED))))


def close_after_restart(db: sqlite3.Connection, lane: int, lease: int) -> None:
    """End a lease that an earlier head left open. Only a test on the head's own host can have taken the head down."""
    import psutil

    # Not now: the time for which the head was down is not the lane's.
    journal, at = Journal(db), min(State(db).last_heard(lane, lease), time.time())
    host, started_at = db.execute("SELECT host, started_at FROM leases WHERE id = ?", (lease,)).fetchone()
    if host != socket.gethostname() or started_at > psutil.boot_time():
        journal.end_lease(lease, _HEAD_STOPPED, at)
        return
    earlier = counted(db, lane)
    report = f"{_HOST_WENT_DOWN}, as in each earlier attempt. The test may take its host down."
    for (position,) in db.execute(
        "SELECT position FROM attempts WHERE lease = ? AND outcome IS NULL", (lease,)
    ).fetchall():
        if earlier.get(position, 0) + 1 >= MOST_INTERRUPTIONS:
            event = Finished(position=position, outcome="crashed", seconds=0, report=report)
            journal.record(lane, lease, event, diagnose(event))
    journal.end_lease(lease, f"{_HOST_WENT_DOWN}.", at)
