"""Runs one phase: the optimiser, validation, checkpoints, and stopping safely."""

import math
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import nn

from rtaformer.core.config import PhaseConfig
from rtaformer.core.errors import InputError, Stopped
from rtaformer.io.distributed import Distributed
from rtaformer.io.progress import console, track
from rtaformer.modeling.devices import uses_bfloat16
from rtaformer.training.corpus import Video
from rtaformer.training.curves import Curves
from rtaformer.training.injection import measured_injection
from rtaformer.training.losses import LOSSES, Losses
from rtaformer.training.optimisers import optimisers
from rtaformer.training.phases import Phase
from rtaformer.training.run import Run, State
from rtaformer.training.validation import validate

TIE = 1e-9
"""Scores this close differ only in how they were added up. The later weights win."""
SIGNALS = signal.SIGINT, signal.SIGTERM


def learning_rate(step: int, config: PhaseConfig) -> float:
    """Rises in a line, holds, and falls in a line to a hundredth."""
    rising = (step + 1) / max(1, config.warmup * config.steps)
    falling = (config.steps - step) / max(1, config.decay * config.steps)
    return config.learning_rate * min(1, rising, max(0.01, falling))


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, so that the step in hand can finish and be saved."""
    received: list[int] = []
    numbers = SIGNALS if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


@dataclass
class Loop:
    phase: Phase
    run: Run
    state: State
    val: dict[str, Sequence[Video]]
    processes: Distributed
    curves: Curves
    save_every: int
    received: Sequence[int] = ()
    stop: int = 0
    """The signals that this process has had, and the one that any has."""

    def __post_init__(self) -> None:
        self.network, self.settings = self.phase.network, self.phase.settings
        self.parameters, self._samples = self.phase.parameters(), lru_cache(2)(self.phase.samples)
        # Every gradient is a view of one buffer, which ends with the step's losses and signals.
        # Summing them all over processes is then a single call.
        sizes = [parameter.numel() for parameter in self.parameters.values()]
        self._shared = torch.zeros(sum(sizes) + 2 * len(LOSSES) + len(SIGNALS), device=self.network.device)
        self.gradients, self._tally = self._shared[: sum(sizes)], self._shared[sum(sizes) :]
        for parameter, gradient in zip(self.parameters.values(), self.gradients.split(sizes), strict=True):
            parameter.grad = gradient.view_as(parameter)
        self.optimisers = optimisers(self.parameters.values(), self.settings)
        owners = {parameter: one for one in self.optimisers for parameter in one.param_groups[0]["params"]}
        self.slots = {name: owners[parameter].state[parameter] for name, parameter in self.parameters.items()}
        for key, value in self.state.optimizer.items():
            name, slot = key.rsplit("/", 1)
            self.slots[name][slot] = value.to(self.network.device)

    def train(self) -> None:
        """Go on from `state` to the end of the phase, and leave the best weights in the network."""
        state, steps, validations = self.state, self.settings.steps, self.phase.config.validations
        validate_at = {math.ceil(steps * n / validations) for n in range(1, validations + 1)}
        if validations and state.best_score is None and self.phase.starts_trained:
            self._validate()
        title = f"Phase {self.phase.number + 1}, {self.phase.name}"
        with deferred_signals() as self.received:
            for step in track(range(state.step, steps), title, steps, state.step):
                with measured_injection(self.network) as tadi:
                    losses = self.step(step)
                state.step = step + 1
                rate = {"rate": learning_rate(step, self.settings)}
                self.curves.add(self.phase.name, state.step, losses | rate | tadi)
                if state.step in validate_at:
                    self._validate()
                if state.step in {*validate_at, steps}:  # Or a signal that came since would wait, or be lost.
                    self.stop = self.processes.largest(max(self.received, default=0))
                if self.stop or state.step % self.save_every == 0:
                    self._save()
                if self.stop:
                    raise Stopped(self.stop, f"Saved at step {state.step} of the {self.phase.name} phase.")
        self.network.load_own(state.best)
        self.network.zero_grad()
        state.phase, state.step, state.best_score, state.best = state.phase + 1, 0, None, {}
        self.slots = {}
        self._save()

    def step(self, step: int) -> dict[str, float]:
        seed = np.random.SeedSequence([self.phase.config.seed, self.phase.number, step, self.processes.rank])
        torch.manual_seed(int(seed.generate_state(1)[0]))
        self.phase.train_mode()
        self._shared.zero_()
        totals, counts, signals = self._tally.split([len(LOSSES), len(LOSSES), len(SIGNALS)])
        for losses in self._losses(step):
            if losses:
                torch.stack(list(losses.values())).sum().backward()
            for name, loss in losses.items():
                totals[LOSSES.index(name)] += loss.detach()
                counts[LOSSES.index(name)] += 1
        for number in self.received:
            signals[SIGNALS.index(number)] += 1
        self.processes.add_up(self._shared)
        norm = nn.utils.clip_grad_norm_(self.parameters.values(), self.phase.config.clip_norm)
        *tally, length = torch.cat([self._tally, norm.to(self._tally)[None]]).tolist()
        summed = dict(compress(zip(LOSSES, tally, strict=False), tally[len(LOSSES) :]))
        if not math.isfinite(length + sum(summed.values())):
            raise InputError(
                f"the loss is not finite at step {step + 1} of the {self.phase.name} phase. The last checkpoint is "
                f"intact; try a new run with a lower train.{self.phase.name}.learning_rate"
            )
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate(step, self.settings)
            with self._precision():
                optimiser.step()
        self.stop = max(compress(SIGNALS, tally[-len(SIGNALS) :]), default=0)
        return summed

    def _losses(self, step: int) -> Iterator[Losses]:
        batch = self._samples(step)
        mine = self.processes.share(batch)
        for ahead in range(step, min(step + 2, self.settings.steps)):  # The next step's load while this one runs.
            self.phase.prefetch(self.processes.share(self._samples(ahead)))
        passes = self.settings.accumulate or self.phase.passes(len(mine))
        for part in filter(None, (mine[start::passes] for start in range(passes))):
            with self._precision():
                losses = self.phase.losses(part, batch)
            yield losses
        if self.processes.is_main:
            yield self.phase.losses_without_pictures(step)

    def _precision(self) -> torch.autocast:
        device = self.network.device
        return torch.autocast(device.type, torch.bfloat16, enabled=uses_bfloat16(self.phase.config.precision, device))

    def _validate(self) -> None:
        state = self.state
        with measured_injection(self.network) as tadi:
            scores = validate(self.phase, self.val, self.processes)
        if not scores:
            return
        score = float(np.mean([list(recalls.values()) for recalls in scores.values()]))
        record: dict[str, Any] = {"phase": self.phase.name, "step": state.step, "score": score, "val": scores}
        state.history.append(record | tadi)
        self.curves.add(self.phase.name, state.step, {"val": score})
        if state.best_score is None or score >= state.best_score - TIE:
            state.best_score = score
            state.best = {name: value.detach().to("cpu", copy=True) for name, value in self.parameters.items()}
        if self.processes.is_main:
            each = ", ".join(
                f"{name} {recalls['R@10']:.1f} / {recalls['R@20']:.1f}" for name, recalls in scores.items()
            )
            opened = "; TADI's strength {strength:.2f}, injection {injection:.0%}".format(**tadi) if tadi else ""
            console.print(f"{self.phase.name} step {state.step}: val R@10 / R@20 {each}{opened}")

    def _save(self) -> None:
        if self.processes.is_main:
            self.state.weights = dict(self.network.own_parameters())
            self.state.optimizer = {
                f"{name}/{slot}": value for name, slots in self.slots.items() for slot, value in slots.items()
            }
            self.run.save(self.state)
