"""The two model classes, and the bridge from a formula's arrays to the engine's."""
