"""Training: logistic regression for the count observers, gradient descent for the rest."""
