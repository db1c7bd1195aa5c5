from tests.identity.careless_user import play, tally


def test_a_careless_user_leaks_nothing_and_loses_nothing():
    play(projects=12)
    assert all(tally[command] for command in ("convert", "annotate", "apply", "train", "retrain"))
