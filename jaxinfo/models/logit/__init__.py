"""The maximum-entropy logit."""
