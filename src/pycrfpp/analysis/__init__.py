"""See what a model does: scores, spans, strong features, explanations, plots and pruning."""
