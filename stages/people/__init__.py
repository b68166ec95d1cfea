"""The staff list: who the people are, and whose each punch is."""
