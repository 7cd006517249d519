"""The workflow of training: options, dev sets, checkpoints and tuning, around a solver."""
