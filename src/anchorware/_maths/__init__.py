"""The kernel, the simplex solver and reduced kernel mean embeddings: arrays in, arrays out."""

from .kernel import gamma_from, gaussian, log_embeddings_at
from .privacy import CopiedRowsWarning
from .reduction import Embedding
from .rkme import RKME, check_same_space, gram_to_reweight, reweight
from .simplex import Projection, project, stack_weights

__all__ = [
    "CopiedRowsWarning",
    "Embedding",
    "Projection",
    "RKME",
    "check_same_space",
    "gamma_from",
    "gaussian",
    "gram_to_reweight",
    "log_embeddings_at",
    "project",
    "reweight",
    "stack_weights",
]
