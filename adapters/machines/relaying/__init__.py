"""What the relays share: whom they believe, how much they take, and how they listen."""
