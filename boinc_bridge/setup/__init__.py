"""Making a plain program an app of a BOINC project, with all that the daemon needs."""
