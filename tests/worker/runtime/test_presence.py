from worker.protocol.worker_config import WorkerConfig
from worker.runtime.attempt import presence


def test_a_worker_names_its_weights_if_it_has_any(models, tmp_path):
    def announced(folder):
        return presence(WorkerConfig.model_construct(name="one", processes=2, models=folder))

    assert (announced(None).model_digest, announced(None).slots) == (models.digest, 2)
    assert announced(tmp_path).model_digest == ""
