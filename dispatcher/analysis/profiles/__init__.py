"""For `dispatcher explain`: which comparison to profile, and what its profiles show."""
