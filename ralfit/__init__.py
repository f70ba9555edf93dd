"""Make a language model more truthful and less biased by option order, with one small LoRA adapter."""

import os

# Set on import, because these libraries read their switches when they are imported.
os.environ.update(
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    RAY_USAGE_STATS_ENABLED="0",
)
if os.environ.get("RALFIT_ALLOW_REMOTE_CODE") != "1":
    os.environ["USE_HUB_KERNELS"] = "NO"  # transformers would otherwise fetch code from the Hub and run it
