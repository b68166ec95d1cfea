"""The actions that change the staff list or correct a punch, on a PC and on the hub alike."""
