"""How long a job takes, and the limit and deadline that follow from that."""
