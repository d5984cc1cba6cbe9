"""A running engine: its run, its codec, and a journal from which both can be picked up again.

The run keeps all output and the journal keeps each input, with how much output had been read by
then. Replaying the two rebuilds the codec exactly. The launcher says how many writes it has
taken, so none is lost or repeated.
"""

import io
import math
import os
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

import anyio
import msgspec
import structlog

from longrein.api.engine import Engine, Setup
from longrein.api.events import Action, Background, Event, Started, Task, Text
from longrein.api.inputs import Answer, Input, Interrupt, Prompt
from longrein.bridge.hosts import HostGate
from longrein.bridge.waiting import Signal
from longrein.host.run import Run
from longrein.host.worktrees import Worktree

log = structlog.get_logger()
MAX_LINE = 128 * 2**20
MUCH_OUTPUT = 64 * 2**20


class Agent:
    def __init__(
        self,
        run: Run,
        engine: Engine,
        setup: Setup,
        worktree: Worktree,
        gate: HostGate,
        *,
        settled: int = 0,
    ) -> None:
        self.run, self.engine, self.setup, self.worktree = run, engine, setup, worktree
        self.gate = gate
        self.conversation: int | None = None  # none while it is a spare
        self.made_from: object = None  # when this changes, the agent is out of date
        self.busy = self.ended = self.leaving = False
        self.used_at = time.monotonic()
        self.tasks: tuple[Task, ...] = ()
        self.offset = settled  # in the output, just after the event that `next` gave last
        self.changed = Signal()
        self._settled, self._read, self._written = settled, 0, 0
        self._codec = engine.codec(setup)
        self._events: deque[tuple[int, Event]] = deque()
        self._later: list[Input] = []
        self._ignored = False
        self._send, self._unsent = anyio.create_memory_object_stream[bytes](math.inf)
        self._journal = run.folder / "journal"
        if not self._journal.exists():
            self._journal.write_bytes(msgspec.json.encode(setup) + b"\n")
        entries = self._journal.read_bytes().split(b"\n")[1:-1]
        self._replay = deque(msgspec.json.decode(e, type=tuple[int, Input]) for e in entries)
        self._past = [given for _, given in self._replay]

    @staticmethod
    def setup_of(run: Run) -> Setup | None:
        try:
            with (run.folder / "journal").open("rb") as journal:
                return msgspec.json.decode(journal.readline(), type=Setup)
        except (OSError, msgspec.DecodeError):
            return None

    def had_prompt(self, prompt_id: str) -> bool:
        """Whether an earlier daemon gave it this prompt."""
        return any(isinstance(given, Prompt) and given.id == prompt_id for given in self._past)

    def had_answer(self, ask_id: str) -> bool:
        return any(isinstance(given, Answer) and given.id == ask_id for given in self._past)

    def was_interrupted(self) -> bool:
        """Whether an earlier daemon interrupted the turn that is open."""
        stops = (at for at, given in self._replay if isinstance(given, Interrupt))
        return any(at >= self._settled for at in stops)

    def tell(self, given: Input) -> None:
        if self.ended:
            return
        if self._replay:
            self._later.append(given)
            return
        try:
            with self._journal.open("r+b") as journal:
                journal.seek(0, os.SEEK_END)
                journal.write(msgspec.json.encode((self._read, given)) + b"\n")
        except OSError:  # The disk is full. The agent works on, but cannot be picked up again.
            self._journal.unlink(missing_ok=True)
        self._codec.encode(given)
        self._flush()

    async def next(self) -> Event | None:
        """The next event, or None once the agent has ended."""
        await self.changed.until(lambda: self._events or self.ended)
        if not self._events:
            return None
        self.offset, event = self._events.popleft()
        return event

    def ignore(self) -> None:
        """Nobody will take the rest of its events."""
        self._ignored = True
        self._events.clear()

    def has_begun_a_turn(self) -> bool:
        """Whether it has started to work by itself. Other events between turns mean nothing."""
        while self._events and not isinstance(self._events[0][1], Started | Text):
            self._events.popleft()
        return bool(self._events)

    async def pump(self, on_events: Callable[[], None]) -> None:
        """Carry bytes both ways until the run ends."""
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._write)
                self._catch_up()
                async with aclosing(self._lines()) as batches:
                    async for lines in batches:
                        if self._ignored:
                            break
                        for size, line in lines:
                            self._read += size
                            self._decode(line)
                            self._catch_up()
                        self.changed.fire()
                        on_events()
                await self.run.wait()
                tasks.cancel_scope.cancel()
            spool = self.run.folder / "output"
            if spool.stat().st_size > MUCH_OUTPUT:  # It may fill the disk that the store is on.
                os.truncate(spool, 0)
        finally:
            self._send.close()
            self._unsent.close()
            self.ended = True
            self.changed.fire()

    async def _lines(self) -> AsyncGenerator[list[tuple[int, bytes | None]], None]:
        """Whole lines with their sizes, as they come. One that is too long is None."""
        line, size = io.BytesIO(), 0  # It grows in place, and gives its bytes up without a copy.
        async for chunk in self.run.output():
            lines = []
            for piece in io.BytesIO(chunk):
                size += len(piece)
                if size <= MAX_LINE:
                    line.write(piece.removesuffix(b"\n"))
                if piece.endswith(b"\n"):
                    lines.append((size, line.getvalue() if size <= MAX_LINE else None))
                    line, size = io.BytesIO(), 0
            yield lines
        if 0 < size <= MAX_LINE:
            yield [(size, line.getvalue())]

    def _decode(self, line: bytes | None) -> None:
        try:
            events = [_skipped("over 128 MiB")] if line is None else self._codec.decode(line)
        except Exception:
            log.exception("unreadable line", engine=self.engine.id)
            events = [_skipped("that longrein cannot read")]
        for event in events:
            if isinstance(event, Background):
                self.tasks = event.tasks
            elif self._read > self._settled:
                self._events.append((self._read, event))

    def _catch_up(self) -> None:
        while self._replay and self._replay[0][0] <= self._read:
            self._codec.encode(self._replay.popleft()[1])
        self._flush()
        while self._later and not self._replay:
            self.tell(self._later.pop(0))

    def _flush(self) -> None:
        for data in self._codec.drain():
            self._written += 1
            if self._written > self.run.writes:
                self._send.send_nowait(data)

    async def _write(self) -> None:
        async for data in self._unsent:
            await self.run.write(data)


def _skipped(what: str) -> Event:
    return Action("skipped", "warning", f"skipped a line of output {what}", "completed", ok=False)
