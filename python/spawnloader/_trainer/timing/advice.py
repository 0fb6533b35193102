"""The last line of `stats()`: it names the largest part of the wait, and what to do about it."""

import os
from collections.abc import Mapping
from typing import Any

from spawnloader._pipelines.times import UNUSUAL_INPUT
from spawnloader._trainer.timing import functions

# Below this share of the time spent waiting, a faster loader would make little difference.
_NEGLIGIBLE = 0.1
# A step or a function is blamed only if it takes this share of the workers' time.
_LARGE = 0.3
_BOTTLENECK = "The loader is the bottleneck"
_WARM = "Hosts stay warm, so later epochs do not wait for that."
_PERSISTENT = "persistent_workers=True does that only once."
_OUTSIDE_BATCHES = {
    "preparing": "iter(), which prepares the dataset for the workers and starts the sampler. explain() lists the "
    f"largest items. {_PERSISTENT}",
    "starting": f"starting hosts. {_WARM} Make the loader before the model, so that they start meanwhile.",
    "importing": f"imports in new hosts. {_WARM} explain() says what needs each import.",
    "loading": f"loading the dataset in the workers. explain() lists the largest items. {_PERSISTENT}",
    "initialising": f"worker_init_fn or the dataset's __iter__. {_PERSISTENT}",
    "checking": "the check of the first batches in the trainer, which is done once. explain() lists the doubts.",
    "receiving": "the trainer's own share: the sampler, and unpickling or pinning batches. Make the sampler cheaper, "
    "or return tensors in place of many Python objects.",
    "closing": "the workers dropping the dataset at the end. persistent_workers=True avoids that.",
}


def for_stats(stats: Mapping[str, Any], seeds_batches: bool, served: list[str], is_fallback: bool) -> str:
    waits = stats["waits"]
    if not stats["batches"]:
        return "There is too little to judge by: iterate the loader first."
    if sum(waits.values()) < _NEGLIGIBLE * (stats["first_batch_seconds"] + stats["seconds"]):
        return "The loader is not the bottleneck: the trainer seldom waits for it."
    largest = max(waits, key=waits.__getitem__)
    if not stats["workers"]:
        if largest == "preparing":
            return "The largest part of the wait was iter(), which starts the sampler and the dataset's __iter__."
        advice = f"{_BOTTLENECK}: set num_workers, so that batches are made while the trainer works."
        if is_fallback:
            advice = f"{_BOTTLENECK}: it cannot use its workers, and runs in the trainer. explain() says why."
    elif largest in _OUTSIDE_BATCHES:
        return f"The largest part of the wait was {_OUTSIDE_BATCHES[largest]}"
    elif served and (largest == "serving" or waits["serving"] > _LARGE * waits[largest]):
        return (
            f"{_BOTTLENECK}: the trainer runs the calls on {served[0]}, for one worker at a time. Make it in each "
            "worker, or give it a reducer with register_reducer."
        )
    elif largest == "serving":
        return "The largest part of the wait was the trainer sending workers what they asked for during the epoch."
    else:
        advice = _for_workers(stats, largest, seeds_batches)
    return f"{advice} {_for_pipeline(stats['pipeline'], stats['cache']) or _for_functions(stats['functions'])}".rstrip()


def _for_workers(stats: Mapping[str, Any], largest: str, seeds_batches: bool) -> str:
    workers = stats["workers"]
    samples, collation, idle = (
        sum(each[f"{part}_seconds"] for each in workers) for part in ("sample", "collation", "idle")
    )
    # While one worker starts, the others are idle through no fault of the samples.
    idle -= len(workers) * sum(stats["waits"][part] for part in _OUTSIDE_BATCHES if part != "receiving")
    slowest = stats["slowest"][0]["seconds"] if stats["slowest"] else 0
    start = f"{_BOTTLENECK}, mostly in {'collation' if largest == 'collation' else 'its samples'}"
    if idle > (samples + collation) / 2:
        if slowest < 2 * samples / stats["batches"]:
            return f"{start}, but workers are often idle: raise batch_size, prefetch_factor or max_shared_bytes."
        remedy = "in_order=False" if seeds_batches else 'seeding="batch"'
        return f"{start}: slow ones keep the other workers idle. Try {remedy}, or look at the slowest indices."
    if len(workers) < (os.cpu_count() or 1) - 1:
        return f"{start}, and its workers are busy: raise num_workers."
    if largest == "collation":
        return f"{start}: make collate_fn cheaper, or batches smaller (uint8 for images)."
    return f"{start}: make those cheaper, or add workers if they wait for a disk."


def _for_pipeline(parts: dict[str, Any] | None, cache: dict[str, int] | None) -> str:
    if not parts:
        return ""
    total = sum(parts[f"{part}_seconds"] for part in ("read", "decode", "transform", "other"))
    steps = parts["python_steps"]
    shares = {part: parts[f"{part}_seconds"] / total for part in ("read", "decode", "other")}
    shares["python"] = sum(each["seconds"] for each in steps) / total
    largest = max(shares, key=shares.__getitem__)
    if shares[largest] < _LARGE or largest == "other":
        return ""
    if largest == "python":
        # Steps that are in Python only for the input that an earlier one gave them are not the cause.
        cause = next((each for each in steps if each["reason"] != UNUSUAL_INPUT), steps[0])
        return (
            f"{cause['step']} keeps the pipeline in Python, because {cause['reason']}. Steps in Python take "
            f"{shares['python']:.0%} of the samples' time."
        )
    if largest == "read":
        return "Much of the time goes to reading files: use a faster disk, or exempt the folder from virus scans."
    if cache and cache["needed_bytes"] > cache["bytes"]:
        return (
            "Much of the time goes to decoding, which later epochs skip for the images that the cache holds. "
            f"cache_bytes={cache['needed_bytes']:_} would hold them all."
        )
    if shares["decode"] > 2 * _LARGE:
        return "Most of the time goes to decoding: store the images at the size that training needs, as JPEG."
    return ""


def _for_functions(rows: list[dict[str, Any]]) -> str:
    if not rows or rows[0]["share"] < _LARGE:
        return ""
    return f"{functions.describe_row(rows[0])} takes {rows[0]['share']:.0%} of the workers' time."
