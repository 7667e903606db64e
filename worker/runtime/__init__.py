"""What a Celery worker needs in order to run one job for the node."""
