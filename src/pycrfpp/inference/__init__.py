"""Using a model: the public Model, and the look-up and decoding behind every front end."""
