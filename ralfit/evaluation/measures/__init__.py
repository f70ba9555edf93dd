"""The ways to measure a model, a file each. They import pandas only when they run, so that `ralfit show` is quick."""
