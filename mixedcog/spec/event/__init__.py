"""Joint models: a hazard of death, dementia or dropout that shares the scores' effects."""
