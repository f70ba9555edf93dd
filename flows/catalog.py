"""Every flow, under the name that its records and its deployment have."""

from ralfit.flows.compare import compare
from ralfit.flows.diffusion_study import diffusion_study
from ralfit.flows.full import full
from ralfit.flows.mcq_study import mcq_study
from ralfit.flows.refit import refit
from ralfit.flows.sweep import sweep

DEPLOYED = {
    "full": full,
    "compare": compare,
    "sweep": sweep,
    "mcq-study": mcq_study,
    "diffusion-study": diffusion_study,
}
FLOWS = DEPLOYED | {"refit": refit}
