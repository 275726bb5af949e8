"""The pages of a database's studies, served live."""
