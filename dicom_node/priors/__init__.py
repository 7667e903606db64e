"""Finding and fetching a patient's earlier studies."""
