"""The runs in a home folder, read with no head running."""

import shutil
from pathlib import Path

from crosswarp.head.files import Files
from crosswarp.head.ledger import Ledger
from crosswarp.head.ownership import close_orphans
from crosswarp.head.roster import Roster
from crosswarp.store.database import connect
from crosswarp.store.records import Records
from crosswarp_agent.cluster.guard import host_environment
from crosswarp_agent.configuration import describe_agent
from crosswarp_jobs.farm import CardStatus


class Local(Records):
    def __init__(self, home: Path) -> None:
        super().__init__(db := connect(home))
        self._home = home
        close_orphans(home, Ledger(db))

    def cards(self) -> list[CardStatus]:
        """Those that an embedded run would use."""
        roster = Roster(None)
        roster.observe([roster.register(describe_agent(self._home, host_environment())[0]).node])
        return list(roster.statuses())

    def copy_artifacts(self, run: str, folder: Path) -> int:
        files, number = Files(self._home), self.number(run)
        if names := files.artifact_names(number):
            shutil.copytree(files.artifacts(number), folder, dirs_exist_ok=True)
        return len(names)
