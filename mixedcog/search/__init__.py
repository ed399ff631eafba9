"""The search for the best of several maxima, over starts and over a mixture's components."""
