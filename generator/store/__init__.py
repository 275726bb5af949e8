"""Our database. Jobs and outcomes go in before anything acts on them; the model is derived."""
