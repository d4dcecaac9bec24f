"""The library's options as flags: each gives what `fit` gives."""

import numpy as np
import polars as pl
import pytest

import fastgd


@pytest.fixture
def frame(cli, rng):
    """Saved as data.csv."""
    n = 120
    x = rng.standard_normal(n)
    exposure = np.log(rng.uniform(1, 3, n))
    table = pl.DataFrame(
        {
            "x": x,
            "z": 100 * rng.standard_normal(n),
            "size": rng.choice(["s2", "s10", "s30"], n),
            "firm": rng.integers(0, 12, n),
            "exposure": exposure,
            "w": rng.integers(1, 4, n).astype(float),
            "y": rng.poisson(np.exp(1 + 0.5 * x + exposure)) + 1.0,
        }
    )
    table.write_csv("data.csv")
    return table


@pytest.fixture(params=[[], ["--chunk-rows", 50]], ids=["whole", "streamed"])
def mode(request):
    return request.param


def assert_agree(report, expected):
    assert report["coef"] == pytest.approx(dict(zip(expected.feature_names, expected.coef)), rel=1e-4, abs=1e-7)
    assert report["intercept"] == pytest.approx(expected.intercept, rel=1e-4)
    summary = expected.summary()
    if summary.attrs["withheld"]:
        assert "std_err" not in report
    else:
        errors = {name: error for name, error in report["std_err"].items() if error is not None}
        assert errors == pytest.approx(summary["std_err"].dropna().to_dict(), rel=1e-4)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--alpha 0.5 --standardize", {"alpha": 0.5, "standardize": True}),
        ("--alpha 2 --penalty-factor X=0 size=3", {"alpha": 2, "penalty_factor": {"x": 0, "size": 3}}),
        ("--bounds x=:1 2=0.01:", {"bounds": {"x": (None, 1), "z": (0.01, None)}}),
        ("--bounds -0.1:0.1 x=:", {"bounds": {"z": (-0.1, 0.1), "size": (-0.1, 0.1)}}),
        ("--loss poisson --offset EXPOSURE", {"loss": "poisson", "offset": "exposure"}),
        ("--weights w", {"sample_weight": "w"}),
        ("--weights w --weight-type frequency", {"sample_weight": "w", "weight_type": "frequency"}),
        ("--loss poisson --dispersion 1", {"loss": "poisson", "dispersion": 1}),
        ("--cov-type HC3", {"cov_type": "HC3"}),
        ("--cluster firm", {"cluster": "firm"}),
    ],
)
def test_flags_give_the_librarys_fit(cli, frame, flags, options, mode):
    named = [options[name] for name in ("offset", "sample_weight", "cluster") if name in options]
    expected = fastgd.fit(frame.select("x", "z", "size", *named), frame["y"], **options)
    unused = {"firm", "exposure", "w"} - set(named)
    assert_agree(cli.report(None, "--exclude", *unused, *flags.split(), *mode), expected)


@pytest.mark.parametrize("flags", ["--bounds x=1", "--bounds x=a:b", "--penalty-factor 2", "--chunk-rows 0"])
def test_malformed_flags(cli, flags):
    with pytest.raises(SystemExit, match="2"):
        cli("fit", "data.csv", *flags.split())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--power 1.2", "power needs --loss tweedie"),
        ("--quantile 0.8", "quantile needs --loss quantile"),
        ("--loss tweedie --power 3", "from 1 to 2"),
        ("--cv 3", "needs --alpha cv"),
        ("--optimizer adam", "numeric --learning-rate"),
    ],
)
def test_options_reach_the_librarys_checks(cli, bakery, flags, message):
    assert message in cli.error(bakery, *flags.split())


def test_the_librarys_errors_give_the_line(cli, mode):
    text = "Counts\nx,y\n" + "1,2\n2,3\n" * 40 + "\n3,-1\n"
    assert "y is -1.0 in line 84; use --loss squared_error" in cli.error(text, "--loss", "poisson", *mode)


def test_gaps_are_filled_in_fit_and_predict(cli, frame, mode):
    row = pl.int_range(pl.len())
    X = frame.select(pl.when(row % 7 > 0).then("x"), pl.when(row < 110).then("size"))
    X.with_columns(frame["y"]).write_csv("data.csv", null_value="NA")
    assert "or --missing fill" in cli.error(None, *mode)
    expected = fastgd.fit(X, frame["y"], missing="fill")
    assert_agree(cli.report(None, "--missing", "fill", "--save", "model.json", *mode), expected)
    assert cli.predicted(None, *mode) == pytest.approx(expected.predict(X))


def test_predict_finds_the_offset(cli, frame, mode):
    cli.fit(None, "--features", "x", "--loss", "poisson", "--offset", "exposure", "--save", "model.json")
    model = fastgd.load("model.json")
    rates = np.exp(model.intercept + model.coef[0] * frame["x"].to_numpy())
    assert cli.predicted(None, *mode) == pytest.approx(rates * np.exp(frame["exposure"].to_numpy()))
    assert cli.predicted(None, "--offset", "w", *mode) == pytest.approx(rates * np.exp(frame["w"].to_numpy()))
    assert "its offset, 'exposure'" in cli.predict_error(frame.select("x").write_csv())
    assert cli.predicted(None, "--offset", 0, *mode) == pytest.approx(rates)


def test_an_unseen_level_gets_the_mean_effect(cli):
    cli.fit("g,y\na,1\na,1\na,1\nb,4\nb,4\nc,10\n", "--save", "model.json")
    assert cli.predicted("g\nd\n") == pytest.approx([3.5])
    assert "warning" in cli.stderr


def test_clusters_that_are_features_too(cli, frame, mode):
    keys = frame.select("firm", "w").to_numpy()
    X = frame.select("x", pl.col("firm").cast(pl.String).cast(pl.Enum(list(map(str, range(12))))))
    flags = ["--features", "x", "firm", "--categories", "firm", "--cluster", "firm", "w", *mode]
    assert_agree(cli.report(None, *flags), fastgd.fit(X, frame["y"], cluster=keys))


def test_a_missing_cluster_is_no_cluster(cli):
    text = "firm,x,y\n1,0,1\n1,1,2\n2,2,4\n2,3,4\nNA,4,7\n3,5,7\n"
    assert "line 6: column 'firm' has a missing value" in cli.error(text, "--cluster", "firm")


@pytest.mark.parametrize("settings", [{}, {"level": 0.8, "kind": "observation"}])
def test_intervals(cli, frame, settings, mode):
    cli.fit(None, "--features", "x", "size", "--save", "model.json")
    flags = [word for name, value in settings.items() for word in (f"--{name}", value)]
    written = cli.predict(None, "--interval", *flags, *mode)
    expected = fastgd.fit(frame.select("x", "size"), frame["y"]).predict_interval(frame, **settings)
    assert list(written) == ["prediction", "low", "high"]
    assert pytest.approx(expected.to_numpy()) == np.array(list(written.values()), float).T


def test_intervals_for_two_classes_and_where_there_are_none(cli):
    text = "x,y\n0,no\n1,no\n2,yes\n3,no\n4,yes\n5,yes\n"
    cli.fit(text, "--save", "model.json")
    written = cli.predict("x\n4\n", "--interval")
    assert written["prediction"] == ["yes"]
    assert 0 < float(written["low"][0]) < float(written["probability_yes"][0]) < float(written["high"][0]) < 1
    assert "--level needs --interval" in cli.predict_error(None, "--level", 0.9)
    cli.fit(text, "--alpha", 1, "--save", "model.json")
    assert "no --interval, since" in cli.predict_error(None, "--interval")


def test_json_for_several_classes(cli, frame):
    report = cli.report(None, "--features", "x", "--target", "size")
    first, *others = report["coef"]["x"]
    assert report["contrast"]["x"] == pytest.approx([other - first for other in others])
    assert len(report["std_err"]["x"]) == len(report["p_value"]["intercept"]) == 2


def test_a_hinge_gives_labels_alone(cli):
    cli.fit("x,y\n0,no\n1,no\n4,yes\n5,yes\n", "--loss", "squared_hinge", "--alpha", 0.1, "--save", "model.json")
    assert cli.predict("x\n0\nNA\n5\n") == {"prediction": ["no", "", "yes"]}


def test_alpha_by_cross_validation(cli, frame, mode):
    report = cli.report(None, "--features", "x", "z", "--alpha", "cv", "--cv", 3, "--l1-ratio", 1, *mode)
    X = frame.select("x", "z")
    options = {"alpha": "cv", "cv": 3, "l1_ratio": 1}
    if mode:
        expected = fastgd.fit_stream([(part.select("x", "z"), part["y"]) for part in frame.iter_slices(50)], **options)
    else:
        expected = fastgd.fit(X, frame["y"], **options)
    assert report["alpha"] == pytest.approx(expected.alpha)
    assert_agree(report, fastgd.fit(X, frame["y"], alpha=report["alpha"], l1_ratio=1))
