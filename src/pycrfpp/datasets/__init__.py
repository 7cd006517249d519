"""From labelled batches to an encoded corpus: count features, choose them, and give them rows."""
