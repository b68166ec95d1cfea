"""How far a shift has been told that its punches are in."""
