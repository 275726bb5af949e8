"""A job's files, its command, and reading what it printed.

Installed validators import `outputs` without site-packages, so this file must import nothing.
"""
