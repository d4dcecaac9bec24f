"""The workloads, which the asv suite and the side-by-side table share. Each module here has a dict of them."""

import importlib
import pkgutil

WORKLOADS = {
    name: workload
    for module in pkgutil.iter_modules(__path__)
    for name, workload in importlib.import_module(f".{module.name}", __name__).WORKLOADS.items()
}
