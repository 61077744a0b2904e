"""A metric over revisions: each case's series, the steps in it, and the gate on its latest revision."""
