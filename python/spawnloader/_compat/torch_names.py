"""Where torch keeps the classes and functions that a host can use without importing torch."""

DATASETS = "torch.utils.data.dataset"
WORKER_MODULE = "torch.utils.data._utils.worker"
WORKER_INFO = "_worker_info"
# For each of torch's modules, its definitions that use nothing but the standard library.
EARLY_DEFINITIONS = {
    DATASETS: ("Dataset", "IterableDataset", "ConcatDataset", "ChainDataset", "Subset"),
    WORKER_MODULE: ("WorkerInfo", "get_worker_info", WORKER_INFO),
}
# From each dotted name by which code reaches one of them, to its module and its own name.
EARLY_NAMES = {
    f"{home}.{name}": (module, name)
    for module, names in EARLY_DEFINITIONS.items()
    for name in names
    for home in (module, "torch.utils.data")
}
EARLY_PACKAGES = ("torch.utils", "torch.utils.data", DATASETS)


def is_early(path: str) -> bool:
    return path in EARLY_NAMES or path in EARLY_PACKAGES
