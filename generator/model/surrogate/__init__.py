"""One model of the whole space, fitted on demand to a bounded sample of the results."""
