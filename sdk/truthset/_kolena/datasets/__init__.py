"""The API of `kolena.dataset`: a dataset is a test case, and its results are evaluations."""
