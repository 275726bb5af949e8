"""Tables of measurements: their columns, their units and their clock."""
