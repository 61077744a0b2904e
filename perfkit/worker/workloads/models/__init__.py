"""The models that need only torch, so that they run on a fresh board."""
