"""The task and outcome types, and the executor interface.

A game has two stages: a `Job` plays it, and a `SolveTask` computes the function class's best
losses on its stream, once for all games with that stream.
"""

from abc import ABC, abstractmethod
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from simlab.loading.inputs import InputStates
lazy from simlab.runs.game.cross_check import JobMode


class Job(NamedTuple):
    """A game to play."""

    point_id: int
    learner: str
    replicate: int
    key: str
    """A digest of the game's configuration, excluding the replicate."""
    comparator_key: str
    """A digest of the function class and loss, which with the stream determine the best losses."""
    horizon: int
    serialized_setup: bytes
    """The sweep point's `Setup`, from `serialize_setup`."""
    mode: JobMode = "trust"
    """Whether a user's compiled code is trusted, compared with Python, or run as Python."""

    def is_same_group(self, other: object) -> bool:
        """Return True if `other` is a job with the same sweep point and replicate."""
        group = self.point_id, self.replicate
        return isinstance(other, Job) and group == (other.point_id, other.replicate)


class PlayedStream(NamedTuple):
    """The examples and labels of a game."""

    key: str
    examples: Any
    labels: Any
    is_exact: bool


class SolveTask(NamedTuple):
    """A request for the best losses on `stream`, which the game of `job` produced."""

    job: Job
    stream: PlayedStream
    stored_prefix: str | None
    """The prefix digest of a stored solution, which is reused if the new digest is equal."""


class ReplayTask(NamedTuple):
    """A request to replay the first `round_count` rounds of a stored game."""

    job: Job
    round_count: int


class PrefixDigest(NamedTuple):
    """Digests of a game's first `round_count` rounds, and of the best loss on a short prefix."""

    round_count: int
    play_digest: str
    best_digest: str = ""


class ObservedInputs(NamedTuple):
    """The inputs that the user's plugins have read, and the subset that was also written."""

    inputs: InputStates
    written_files: frozenset[str]


class PlayOutcome(NamedTuple):
    record: str
    round_chunks: list[bytes]
    stream: PlayedStream
    prefix: PrefixDigest | None
    accesses: ObservedInputs


class SolveOutcome(NamedTuple):
    best_losses: str | None
    """The best losses as JSON, or None if the stored solution is reused."""
    prefix: str
    accesses: ObservedInputs


class TaskFailure(NamedTuple):
    message: str


class MismatchOutcome(NamedTuple):
    """The outcome of a job whose compiled code differed from Python, with no game result."""

    message: str


type Task = Job | SolveTask | ReplayTask
type Outcome = PlayOutcome | SolveOutcome | PrefixDigest | TaskFailure | MismatchOutcome


class BatchResult(NamedTuple):
    """The outcomes of the tasks of a batch that were started, in order."""

    outcomes: list[Outcome]
    seconds: float
    missing_files: tuple[Path, ...] = ()
    """On a cluster: the files that the plugins have tried to read, and that were not sent."""


class Executor(ABC):
    """The interface of a backend that runs batches of tasks."""

    capacity = 1
    """The maximum number of concurrent batches. At 0, the executor accepts no new batch."""

    @abstractmethod
    def submit(self, batch: list[Task]) -> Future[Any]: ...

    def get_result(self, future: Future[Any]) -> BatchResult:
        done: BatchResult = future.result()
        return done


BATCH_SECONDS = 0.25
"""A batch's time limit. Unstarted tasks are requeued, so that other workers can run them."""
