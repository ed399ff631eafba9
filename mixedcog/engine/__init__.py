"""The likelihood and its derivatives. Arrays only.

::

    L_i = sum_c pi_ic  integral  prod_blocks prod_rows f(y | eta(x, v)) phi(v) dv

=======  =======================  ====================================================
Symbol   Code                     Meaning
=======  =======================  ====================================================
v        ``nodes``                the subject's standard normal vector
L        ``Factor``               its map to the effects, ``u = L v``
z        ``GroupedData.random``   a row's design of the effects
L'z      ``loadings``             how a row's linear predictor moves with v
pi       ``log_prior``            the subject's probability of each component
=======  =======================  ====================================================

Arrays hold rows, or subjects, on their last axis. In shapes, C counts components, K nodes,
n subjects, q Gaussian effects and P a component's local parameters.
"""
