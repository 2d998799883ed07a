"""Many inputs: several at a time, and none again that an earlier run finished."""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, replace
from pathlib import Path

from rtaformer.core.errors import isolated
from rtaformer.io.model_store import find_model, model_files, read_config
from rtaformer.io.outputs.ledger import digest, file_digest
from rtaformer.io.progress import track
from rtaformer.runtime.predictor import Predictor
from rtaformer.runtime.results import Job, Options, Result, predict_to_files

MOST_STREAMS = 8
"""Each takes memory, and they share one interpreter. Further cores work inside the networks."""


def settings_digest(model: str, options: Options, *others: object) -> str:
    """Of all that decides a result besides its input. Empty for a model with a plug-in, whose code is not ours."""
    config = read_config(find_model(model))
    parts = (Path(part.id) for part in (config.backbone, config.detector, config.text_encoder) if part)
    files = [*model_files(model), *(file for part in parts if part.is_dir() for file in sorted(part.iterdir()))]
    files += [options.detections.path] if options.detections else []
    files += sorted(Path(__file__).parents[1].rglob("*.py"))
    held = [file_digest(file) for file in files if file.is_file()]
    return "" if config.plugins else digest(held, astuple(replace(options, detections=None)), others)


def predict_batch(
    predictor: Predictor, jobs: Sequence[Job], options: Options, settings: str, on_fault: Callable[[Exception], None]
) -> Generator[tuple[Job, Result], None, None]:
    """Each result in turn. One bad input does not stop the others."""
    if len(jobs) == 1:
        with isolated(jobs[0].input.path, on_fault):
            yield jobs[0], predict_to_files(predictor, jobs[0], options, settings)
        return
    pool, stop = ThreadPoolExecutor(min(predictor.engine.streams, MOST_STREAMS)), threading.Event()
    try:
        results = [pool.submit(predict_to_files, predictor, job, options, settings, stop) for job in jobs][::-1]
        for done, job in enumerate(jobs):
            with isolated(job.input.path, on_fault):
                (result,) = (one.result() for one in track([results.pop()], job.name, len(jobs), done))
                yield job, result
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
