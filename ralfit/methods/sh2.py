"""Self-Highlighted Hesitation (Kai et al.). It trains nothing."""

from ralfit.edits import hesitation
from ralfit.methods.job import Job
from ralfit.methods.strength import save_with_best_strength


def contrast(job: Job) -> None:
    options = job.config.method.options.sh2
    save_with_best_strength(
        job, hesitation.applied, options.strengths, 0, key_share=options.key_share, seed=job.config.seed
    )
