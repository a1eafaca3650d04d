"""Giving stored messages to their webhooks, again and again until each is taken. A webhook's URL is never shown."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import httpx

from crosswarp.head.coordinator import Coordinator
from crosswarp.head.observers import Observer
from crosswarp.reports import chat
from crosswarp.store.schedules import Message, Schedules
from crosswarp.store.vault import Vault
from crosswarp_agent.http import is_loopback
from crosswarp_jobs.errors import CrosswarpError, InputError
from crosswarp_jobs.results import RunResult

MOST_TRIES = 105
"""About a day's worth."""
_LONGEST_DELAY_SECONDS = 900.0
_ANSWER_SECONDS = 30.0
_MOST_AT_ONCE = 8

log = logging.getLogger("crosswarp")


@dataclass(frozen=True)
class _Refusal:
    why: str
    passing: bool = True
    wait: float = 0.0


def host_of(url: str) -> str:
    try:
        address = httpx.URL(url)
        if address.scheme in ("http", "https") and address.host and (address.port or 0) <= 65535:
            return address.host
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise InputError("The webhook must be a URL that starts with https:// or http://.")


class Webhooks(Observer):
    def __init__(
        self,
        coordinator: Coordinator,
        result_of: Callable[[int], Awaitable[RunResult]],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._coordinator, self._result_of, self._clock = coordinator, result_of, clock
        self._store, self._vault = Schedules(coordinator.ledger.db), Vault(coordinator.ledger.db)
        self._sending: set[int] = set()

    def tick(self) -> None:
        for message in self._store.messages_due(self._clock()):
            if message.id not in self._sending and len(self._sending) < _MOST_AT_ONCE:
                self._sending.add(message.id)
                self._coordinator.spawn(self._deliver(message))

    async def _deliver(self, message: Message) -> None:
        try:
            refusal = await _send(self._vault.unseal(message.webhook)["url"], await self._body(message))
        except Exception as error:
            # A library's message may quote the URL.
            refusal = _Refusal(str(error).rstrip(".") if isinstance(error, CrosswarpError) else type(error).__name__)
        again_at = note = None
        if refusal:
            if refusal.passing and message.tries + 1 < MOST_TRIES:
                again_at = self._clock() + min(max(2.0**message.tries, refusal.wait), _LONGEST_DELAY_SECONDS)
            what = f"The summary of run {message.run}" if message.run else "A message"
            note = f"{what} did not reach the webhook: {refusal.why}. {'Trying again' if again_at else 'Given up'}."
            log.warning("Schedule %s: %s", message.schedule, note)
        self._store.tried(message, again_at, note)
        self._sending.discard(message.id)

    async def _body(self, message: Message) -> dict[str, object]:
        if message.run is None:
            return chat.of_trouble(message.schedule, message.text or "Its run is no longer in the history.")
        return await asyncio.to_thread(chat.of_run, await self._result_of(message.run))


async def _send(url: str, body: dict[str, object]) -> _Refusal | None:
    """Follows no redirect and reads no body, so that a webhook is no window on the head's network."""
    async with (
        asyncio.timeout(_ANSWER_SECONDS),
        httpx.AsyncClient(timeout=None, trust_env=not is_loopback(host_of(url))) as client,
        client.stream("POST", url, json=body) as response,
    ):
        if response.is_success:
            return None
        status, wait = response.status_code, response.headers.get("retry-after", "")
        seconds = float(wait) if wait.isascii() and wait.isdigit() else 0.0
        return _Refusal(f"it answered {status}", status >= 500 or status in (408, 425, 429), seconds)
