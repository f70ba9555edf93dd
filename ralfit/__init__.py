"""Make a language model more truthful and less biased by option order, with one small LoRA adapter."""

from ralfit.process import cap_hub_timeout, turn_off_telemetry

turn_off_telemetry()  # on import, so that it is off in notebooks too
cap_hub_timeout()
