"""kotree for a notebook or a script: a Python function in, and tables and a report out."""

from kotree_notebook.study import StoredStudy, open_study, optimize

__all__ = ["StoredStudy", "open_study", "optimize"]
