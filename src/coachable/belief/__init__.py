"""What is made of the network's outputs and the answers so far. A new belief takes one file in this package."""

from coachable.belief.interface import Belief, Guesses, Posterior, Sums

__all__ = ["Belief", "Guesses", "Posterior", "Sums"]
