"""Plans and runs a job."""

from __future__ import annotations

import atexit
import json
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import show_notice
from ._job import Job, job_options
from ._progress import ProgressBar
from ._study import Run

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._options import Options

#: Seconds that Ctrl-C waits for the requests in flight. After that they are saved in the background.
_GRACE = 0.5

#: Cancelled runs that are still saving their last answers.
_ending: list[_native.Running] = []


@atexit.register
def _wait_for_cancelled() -> None:
    for running in list(_ending):
        while not running.has_ended():
            running.step()
        if running in _ending:
            _ending.remove(running)


class _Session:
    def __init__(self, data: Any, options: Mapping[str, Any]) -> None:
        _wait_for_cancelled()
        self._job = Job(data, options)
        self._plan = self._job.plan()
        self._bar = ProgressBar(options.get("progress"))

    def __enter__(self) -> Self:
        self.running = self._plan.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
        if not self.running.has_ended():
            self.running.cancel()
            _ending.append(self.running)

    def show(self, progress: str | None) -> None:
        if progress is not None:
            self._bar.show(progress)

    def result(self) -> Run:
        run, stopped = self.running.wait()
        if stopped is not None:
            show_notice(
                "WARNING", f"{stopped}. The answers so far are saved, and a call with a higher limit goes on."
            )
        return Run(run, self._job.answers, stopped)


def label(data: Any, **options: Unpack[Options]) -> Run:
    """Label each row of `data` with a model. The same call again goes on with the run, and buys nothing twice.

    `data` is a pandas, polars or Arrow table, a Hugging Face data set, a list of strings or dicts, or a path.

    Keywords have the names of the command line's flags. The usual ones:

    labels: a list of the labels, or a dict of their definitions
    codebook: several questions, as a path, a dict or a `Codebook`
    gold: people's labels by ID, as a table or a path
    model, provider, base_url: who answers; with no model, the offline baseline
    max_cost: the most dollars to spend, over all calls that go on with this run
    output: the CSV, workbook, Parquet or JSONL to write; by default a CSV under the data root, found
        again from the settings and the rows
    overwrite: start again, as is needed once the settings have changed
    validator, scorer: a function of one dict, or a name as on the command line
    """
    with _Session(data, options) as session:
        try:
            while not session.running.has_ended():
                session.show(session.running.step())
        except KeyboardInterrupt:
            session.running.cancel()
            end = time.monotonic() + _GRACE
            while not session.running.has_ended() and time.monotonic() < end:
                session.running.step()
            raise
    return session.result()


label.__doc__ = f"{label.__doc__}\n    The others:\n\n" + "".join(
    f"    {name}: {option['help']}\n" for name, option in job_options().items()
)


async def alabel(data: Any, **options: Unpack[Options]) -> Run:
    """As `label`, for a running event loop. Cancelling the task loses no answer."""
    from asyncio import to_thread

    with await to_thread(_Session, data, options) as session:
        while not session.running.has_ended():
            session.show(await to_thread(session.running.step))
    return await to_thread(session.result)


class Plan:
    """What a run would do, as `plan` gives it."""

    def __init__(self, figures: str, text: str) -> None:
        self._figures, self._text = figures, text
        preview = self.to_dict()
        request = preview["request"]
        #: The rows that are still to be asked.
        self.rows: int = preview["estimate"]["rows"]
        #: Their likely cost in dollars, before any reasoning; None if the model has no known price.
        self.cost: float | None = preview["estimate"]["usd"]
        #: The system and user messages of the first request; None if there is none.
        self.prompt: str | None = request and f"{request['system']}\n\n{request['user']}"

    def to_dict(self) -> dict[str, Any]:
        """With the keys of `--dry_run --format json`."""
        return dict(json.loads(self._figures))

    def __repr__(self) -> str:
        return self._text


def plan(data: Any, **options: Unpack[Options]) -> Plan:
    """The cost and the prompt of `label` with these arguments. It needs no key, and sends and keeps nothing."""
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        return Plan(*Job(data, options, folder).plan(dry_run=True).preview())
