"""The input values of an experiment, each classified as measured, published or assumed."""
