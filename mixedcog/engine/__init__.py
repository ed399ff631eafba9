"""The likelihood, its derivatives and its maximisation. Arrays only.

=========  ===================  ==========================================================
Symbol     Code                 Meaning
=========  ===================  ==========================================================
beta       ``Point.common``     fixed effects that all components share
mu_c       ``Point.means``      each component's own coefficients
L          ``Point.factor``     factor of the random effects' covariance, ``L @ L.T``
v          ``nodes``            standardised random effects, so that ``u = L v``
gamma_c    ``Point.logits``     coefficients of the components' log odds
X, W       ``Panel.location``   designs of beta and of mu_c, stacked
Z          ``Panel.random``     design of the Gaussian random effects
=========  ===================  ==========================================================

The latent level of a row is ``eta = x'beta + w'mu_c + z'L v``. Arrays hold rows, or
subjects, on their last axis. In shapes, C counts components, K nodes, n subjects and
q Gaussian effects.
"""
