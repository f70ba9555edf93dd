"""What the fork server imports once, so that each command starts in milliseconds."""

import gc
from importlib import import_module

from ralfit.process import import_bitsandbytes_offline

gc.disable()
import_bitsandbytes_offline()
for name in ("cli.main", "deployments.foreground", "flows.full", "methods.lora", "probing.probes", "report.terminal"):
    import_module(f"ralfit.{name}")
for name in ("matplotlib.pyplot", "pandas", "transformers.models.llama.modeling_llama"):
    import_module(name)
gc.freeze()
gc.enable()
