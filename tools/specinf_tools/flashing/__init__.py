"""From a model and a board's name to a node that runs."""
