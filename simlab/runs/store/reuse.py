"""Validation that a stored game of the user's plugins would give the same result if replayed.

A game is stored with its origin: the inputs that its plugins read, and the command that played it.
An origin is trusted if the inputs are unchanged, and if one game of those plugins from that command
replays with the same prefix. The replay detects use of the clock or of an unseeded generator.
"""

import logging
import os
import uuid
from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from simlab.core.errors import escape_unprintable, log_warning
from simlab.loading.inputs import InputStates, compute_digest, read_input_state
from simlab.runs.executors.tasks import Job, ObservedInputs, PrefixDigest, ReplayTask
from simlab.runs.executors.workers import WorkerPool
from simlab.runs.store.database import Store
from simlab.runs.store.identity import Identity, IdentityBuilder

_ROOT_PLACEHOLDER = "<scenario>/"


class ReuseValidator:
    def __init__(self, store: Store, identities: IdentityBuilder, workers: WorkerPool) -> None:
        self._store = store
        self.identities = identities
        self._workers = workers
        self._command_id = uuid.uuid4().hex
        self._is_reproducible: dict[tuple[str, str], bool] = {}
        self._changed_inputs: dict[str, str] = {}
        """For each origin that is not trusted, the first input that has changed."""
        self._replay_causes: set[str] = set()
        self._logged_reasons: set[str] = set()
        self._get_state = cache(read_input_state)
        self._get_cached_origin = lru_cache(maxsize=64)(self._create_origin)
        self._read_cached_origin = lru_cache(maxsize=1024)(self._read_origin)

    def find_reusable(
        self, key: str, replicates: int, create_job: Callable[[int], Job]
    ) -> bytearray:
        """Return a flag for each replicate: 1 if the store has a reusable game under `key`."""
        is_reusable = bytearray(replicates)
        causes: dict[int, str] = {}
        for replicate, origin, stored in self._store.iterate_games(key, replicates):
            if not is_reusable[replicate]:
                create = partial(create_job, replicate)
                is_reusable[replicate] = self._validate_origin(origin, create, stored.prefix)
                if origin in self._changed_inputs:
                    causes.setdefault(replicate, self._changed_inputs[origin])
        self._replay_causes.update(name for i, name in causes.items() if not is_reusable[i])
        return is_reusable

    def log_replay_reasons(self) -> None:
        """Log the reasons why stored games of the user's plugins are not reused."""
        messages = {
            f"Games of {name} are played again by every run: {reason}": level
            for (name, reason), level in self.identities.replay_reasons.items()
        }
        for cause in sorted(self._replay_causes):
            text = f"{cause.partition(':')[2]} has changed, so its stored games are played again."
            messages[text] = logging.INFO
        for text, level in messages.items():
            if text not in self._logged_reasons:
                logging.getLogger("simlab").log(level, escape_unprintable(text))
        self._logged_reasons.update(messages)

    def get_origin(self, game: Identity, learner: str, inputs: InputStates) -> str:
        """Return the origin of `game`, played with `inputs`, and store the origin if new."""
        if not game.plugins:
            return ""
        plugins = compute_digest([game.plugins, learner])
        return self._get_cached_origin(plugins, tuple(inputs.items()))

    def get_inputs(self, origin: str) -> InputStates | None:
        """Return the inputs of `origin`, or None if any input has changed."""
        stored = self._read_cached_origin(origin) if origin else (None, {})
        return stored and stored[1]

    def find_conflict(self, accesses: ObservedInputs) -> str | None:
        """Return an error message if an input in `accesses` differs from this command's version."""
        files, (inputs, written) = self.identities.files, accesses
        self.identities.track_inputs({name: inputs[name] for name in inputs if name not in written})
        for name, state in inputs.items():
            kind, _, target = name.partition(":")
            if kind == "file" and state and name not in written:
                path = Path(target).absolute()
                digest = files.digests.get(path)
                if digest and (digest != state or files.is_modified(path)):
                    return describe_modified_file(path)
            elif kind == "package" and state and state != self._get_state(name):
                return f"{target} differs between this process and its worker. Install one version."
        return None

    def _validate_origin(self, origin: str, create_job: Callable[[], Job], prefix: Any) -> bool:
        if origin in self._store.trusted_origins:
            return True
        if (stored := self._read_cached_origin(origin)) is None:
            return False
        source, inputs = stored
        if source not in self._is_reproducible:
            expected = PrefixDigest(*prefix)
            self._is_reproducible[source] = self._has_same_prefix(create_job(), expected)
        if self._is_reproducible[source]:
            self._store.trusted_origins.add(origin)
            self.identities.track_inputs(inputs)
        return self._is_reproducible[source]

    def _read_origin(self, origin: str) -> tuple[tuple[str, str], InputStates] | None:
        """Return ((command, plugins), inputs) for `origin`, or None if an input has changed."""
        for _, (command, plugins, states) in self._store.get(f"origin/{origin}"):
            inputs = {self._to_local_name(name): state for name, state in states.items()}
            changed = (name for name, state in inputs.items() if self._get_state(name) != state)
            if command == self._command_id or (changed_name := next(changed, None)) is None:
                return (command, plugins), inputs
            self._changed_inputs[origin] = changed_name
        return None

    def _has_same_prefix(self, job: Job, prefix: PrefixDigest) -> bool:
        if self._workers.run_batch([ReplayTask(job, prefix.round_count)]).outcomes == [prefix]:
            return True
        log_warning(
            f"a stored game of learner {job.learner!r} now replays differently although its "
            "tracked files are unchanged, so such games are not reused. Check whether a plugin "
            "reads the clock or an undeclared file, or uses a generator other than self.rng."
        )
        return False

    def _create_origin(self, plugins: str, inputs: tuple[tuple[str, str | None], ...]) -> str:
        states = {self._to_portable_name(name): state for name, state in inputs}
        record = [self._command_id, plugins, states]
        origin = compute_digest(record)
        self._store.put(f"origin/{origin}", 0, "", record)
        self._store.trusted_origins.add(origin)
        return origin

    def _to_portable_name(self, name: str) -> str:
        kind, _, target = name.partition(":")
        if not Path(target).anchor:
            return name
        return f"{kind}:{_ROOT_PLACEHOLDER}{self.identities.to_relative_path(target)}"

    def _to_local_name(self, name: str) -> str:
        kind, _, target = name.partition(":")
        if not target.startswith(_ROOT_PLACEHOLDER):
            return name
        path = self.identities.directory / target.removeprefix(_ROOT_PLACEHOLDER)
        return f"{kind}:{os.path.normpath(path)}"


def describe_modified_file(file: Path) -> str:
    return (
        f"{file} was written to during the run, or differs on the worker, so the game is "
        "discarded. Run the command again."
    )
