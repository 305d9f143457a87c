import pytest

from parafuse.config.instantiation import instantiate
from parafuse.errors import InputError

from helpers import create_spec


def test_nested_specs_are_instantiated():
    tree = create_spec("sklearn.tree.DecisionTreeClassifier", max_depth=13)
    assert (
        instantiate(
            create_spec("sklearn.ensemble.AdaBoostClassifier", estimator=tree)
        ).estimator.max_depth
        == 13
    )


@pytest.mark.parametrize(
    ("invalid_spec", "cause"),
    [
        (create_spec("xgboost.XGBClassifier", max_dept=3), "did you mean 'max_depth'"),
        (create_spec("lightgbm.LGBMClassifier", leaves=3), "unknown key 'leaves'"),
        ({"class_path": "xgboost.XGBClassifier", "args": {}}, "unknown key 'args'"),
        ({"class_path": "xgboost.XGBClassifier", "init_args": [1]}, "must map names"),
        (create_spec("sklearn.nowhere.Forest"), "cannot import"),
        (create_spec("os.getcwd"), "not a class"),
        (create_spec("sklearn.pipeline.Pipeline"), "cannot construct"),
        ({}, "class_path is missing"),
    ],
)
def test_invalid_spec_is_rejected_with_its_cause(invalid_spec, cause):
    with pytest.raises(InputError, match=cause):
        instantiate(invalid_spec)
