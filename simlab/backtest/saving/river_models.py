"""Updating models that River 0.27 pickled, since River does not migrate its own state.

simlab 0.2.0 and 0.3.0 were released with River 0.27.
"""

from typing import Any

lazy from river import compose, feature_extraction, stats

VERSION_WARNING = ".*from River version 0.27"
"""River's warning about pickles of the version that `migrate_river_object` covers."""


def migrate_river_object(instance: Any) -> None:
    """Migrate the River object `instance` in place. Nested objects must be migrated first."""
    state = vars(instance)
    if isinstance(instance, stats.Mean) and "_mean" in state:
        state.update(vars(stats.Mean._from_state(state.pop("n"), state.pop("_mean"))))
    elif isinstance(instance, stats.Var) and "_S" in state:
        state["_population_var"] = state.pop("_S") / (instance.n or 1)
    elif isinstance(instance, stats.Cov) and "cov" in state:
        state["_population_cov"] = state.pop("cov") * (1 - instance.ddof / (instance.n or 1))
    elif isinstance(instance, compose.Pipeline) and "steps" in state:
        compose.Pipeline.__init__(instance, *state.pop("steps").items())
    elif isinstance(instance, compose.TransformerUnion) and "transformers" in state:
        compose.TransformerUnion.__init__(instance, *state.pop("transformers").items())
    elif isinstance(instance, feature_extraction.RandomTreesEmbedding):
        # In every version of River these are keyed by `id`, which no pickle preserves.
        leaves = (enumerate(tree.iter_leaves()) for tree in instance.trees)
        instance._leaf_indices = [{id(leaf): index for index, leaf in pairs} for pairs in leaves]
