"""Tidying a result: a random field on probabilities, islands and holes on labels."""
