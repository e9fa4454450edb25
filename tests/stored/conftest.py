from tests.recommender.conftest import database, postgresql, retrain  # noqa: F401 (fixtures)
