"""Named groups of parameters: where they sit, and how they are reported."""
