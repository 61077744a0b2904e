"""The machinery behind the operators and roofline passes."""
