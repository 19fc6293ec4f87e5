"""Models, their priors, and the likelihood of a participant's data under two engines."""
