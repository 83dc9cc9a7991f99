"""A distribution over the target and all concepts, given the input and the answers so far.

`joint` is the default belief, and `overwriting` the papers' rule. Each fitted part stands beside the function that fits
it, and `learning/belief.py` puts the parts together. docs/methods.md gives the equations.
"""

from coachable.belief.interface import Belief, Guesses, Posterior, Sums

__all__ = ["Belief", "Guesses", "Posterior", "Sums"]
