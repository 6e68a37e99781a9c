"""`fit` and `predict`, eager or compiled."""
