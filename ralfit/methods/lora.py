"""LoRA with the ranks that the job brings: RaLFiT, its shuffled control, LoRA-DPO and LoRA-SFT."""

from ralfit.methods.job import Job
from ralfit.training.trainer import Trainable, trainable


def dpo(job: Job) -> None:
    _train(job, imitate=False)


def sft(job: Job) -> None:
    _train(job, imitate=True)


def _train(job: Job, imitate: bool) -> None:
    model, options = job.lm.engine.model, job.config.train
    stock = options.backend == "trl" and not imitate
    selector = None if stock else job.selector()
    with job.new_lora() as adapter:
        if stock:
            from ralfit.training.trl_backend import train_with_trl

            job.save_history(train_with_trl(adapter, job.lm.encoder, job.train, job.config))
        else:
            job.fit(Trainable(trainable(model)), selector, imitate)
        job.save_lora(adapter)
