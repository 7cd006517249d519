"""From tokens to the encoded corpus: templates and dicts give names, and names give rows."""
