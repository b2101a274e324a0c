"""Cox's model of a time to event, and the baseline hazard on which other models count events."""
