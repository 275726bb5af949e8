"""Trained models as the values of a spec's `@forecast` names."""
