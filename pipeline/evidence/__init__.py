"""Makes exports, and verifies them."""
