"""Keeping false results out of the search: who is checked, who agrees, and who is doubted."""
