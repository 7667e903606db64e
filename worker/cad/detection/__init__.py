"""Finding nodules: the candidates, and the confidence in each."""
