"""From a formula and its options to blocks and parameter groups. Identification lives here."""
