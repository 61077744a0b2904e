"""`ab`: measuring two sides in turn, judging them, and checking their outputs."""
