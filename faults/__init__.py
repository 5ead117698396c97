"""The fault suite: break a real cluster under load, and compare what it promised with what it did."""
