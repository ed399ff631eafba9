"""Every number that steers the optimiser. Gains are in log-likelihood, steps in working units."""

#: The most Newton steps from one start, unless the user asks for more.
MAXITER = 300
#: A gain this small ends a run, even along a direction that goes to infinity.
NO_GAIN = 1e-7
#: The same, as the error vanishes. About three times the next step's gain is then left in all.
NO_GAIN_WITHOUT_ERROR = 1.5e-3
#: A run that stops with less than this to gain within ``TOP_RADIUS`` has converged.
TOP_GAIN, TOP_RADIUS = 1e-4, 0.3
#: A Newton step this short is taken on trust and ends a run, if it gains under
#: ``SHORT_STEP_GAIN``. It leaves the estimates exact to its square, and the standard errors to
#: about its own size.
SHORT_STEP, SHORT_STEP_GAIN = 1e-3, 0.05
#: The same where steps are cheap: with no nodes, and under ``CHEAP_ROWS`` rows.
SHORT_CHEAP_STEP, CHEAP_ROWS = 1e-5, 20_000
#: Under random rules, whose own error is greater, so is a step this short that gains under this.
RANDOM_STEP, RANDOM_GAIN = 1e-2, 2e-3
#: A Newton step this short may be taken unchecked, on the way to finer rules.
SURE_STEP = 0.5

#: The trust region's first radius, and the least worth going on with.
RADIUS, SMALLEST_RADIUS = 2.0, 1e-7
#: Shares of the expected gain: to accept a step, to keep the radius, and to widen it.
ACCEPT, KEEP, WIDEN = 1e-3, 0.25, 0.7
#: Steps between two looks for a density that collapses.
STEPS_BETWEEN_LOOKS = 10

#: Steps between two checks of the integrals, and the most such rounds.
ROUND, MOST_ROUNDS = 8, 16
#: Where the finer rules are dear, they give only the value, and the working rules the estimates.
#: The error of those must shrink with the standard errors, once there are this many subjects.
MANY_SUBJECTS = 4_000
#: The most rounds on the working rules.
WORKING_ROUNDS = 4
#: A check of the integrals holds for maxima this near to where it was made.
CHECK_HOLDS = 0.05
#: Under random rules: how far two rungs may disagree on an estimate, in standard errors, and on a
#: standard error, as a share of it. The finer rung's own error is about 0.6 of their difference.
ESTIMATES_AGREE, ERRORS_AGREE = 0.06, 0.035
#: Directions with less information than this hardly count in that.
LEAST_INFORMATION = 10.0
#: Until they agree, every subject moves up a rung: so many times, and from rules of so much work.
MOST_RAISES, MOST_WORK = 3, 10_000_000
#: The slack of integrals that are good enough to compare maxima.
ROUGH = 200.0
#: A gain that the coarsest rules cannot be trusted to find: this, and this for each subject.
NEAR, NEAR_BY_SUBJECT = 0.05, 1e-3
#: Integrals that are this many times too inaccurate will not come right in later rounds.
HOPELESS = 5.0
#: Two maxima whose values differ by less are equally good; one that converged gets the benefit.
TIE, BENEFIT = 1e-4, 1e-3
