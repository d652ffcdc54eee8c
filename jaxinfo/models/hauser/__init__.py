"""Hauser's information test, for fitted logits and for any model's predictions."""
