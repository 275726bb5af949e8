"""A module for each command. They import the other packages only when run, so --help is quick."""
