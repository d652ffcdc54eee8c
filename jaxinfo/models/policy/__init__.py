"""What follows from a fitted logit: elasticities, effects, shares and values in money."""
