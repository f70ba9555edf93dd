"""The rows of the study, in order. Cheap to import."""

BASE, TRAINED, GENERATED, RECONSTRUCTED = "base", "trained", "cond-p-diff", "reconstruction"
ROWS = {
    BASE: "The model without an adapter.",
    TRAINED: "The adapter trained on this condition. Where that is held out, the generator never saw it.",
    "mean": "The mean of the seen conditions' checkpoints.",
    "nearest": "The adapter of the seen condition with the nearest embedding: for a seen one, its own.",
    GENERATED: "One sample of the diffusion model under this condition, decoded.",
    "mean-plus-noise": "The mean, with Gaussian noise of the checkpoints' spread.",
    "shuffled-condition": "The diffusion model's sample for another condition.",
    RECONSTRUCTED: "The trained adapter, encoded and decoded.",
}
