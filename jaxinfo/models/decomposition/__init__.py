"""Where a logit's information comes from: by term, by component and by alternative."""
