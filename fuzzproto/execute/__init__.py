"""A case goes in, and an observation comes out. Servers and clients differ in how the case is delivered."""
