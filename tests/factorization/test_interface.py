"""Bad input, and the command."""

import re

import numpy as np
import pytest

from cln import factorize
from cln.cli import main
from tests.factorization.planted import TABLE_5


@pytest.mark.parametrize(
    ("coefficients", "cause"),
    [
        (np.zeros((3, 3)), "zero"),
        ([[1, np.nan], [1, 1]], r"finite, but \[0, 1\] is nan"),
        ([[1, 1], [np.inf, 1]], r"finite, but \[1, 0\] is inf"),
        ([[1, 2], [3]], "ragged"),
        ([1, 2, 3], "matrix"),
        (np.ones((2, 2, 2)), "matrix"),
        ([[]], "empty"),
        ([[1j, 1]], "complex"),
        (np.ma.masked_equal([[1, 2]], 2), "masked"),
        ([["one", "two"]], "real numbers"),
        (np.ones((34, 2)), r"degrees \(33, 1\), and the limit is 32"),
    ],
)
def test_bad_coefficients(coefficients, cause):
    with pytest.raises(ValueError, match=cause):
        factorize(coefficients)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shapes": [(2, 2), (3, 3)]}, "multiply to 4x4, but the coefficients are 3x3"),
        ({"shapes": [(2, 2), (2, 1)]}, "multiply to 3x2"),
        ({"shapes": [(4, 3), (0, 1)]}, "a row and a column"),
        ({"shapes": []}, "one factor or more"),
        ({"shapes": (2, 2)}, "pairs of integers"),
        ({"shapes": [(2.5, 2), (1.5, 2)]}, "pairs of integers"),
        ({"shapes": [(3, 1), (1, 3)], "stable": True}, "sections of shape"),
        ({"stable": True, "method": "constrained"}, "does not guarantee"),
        ({"method": "newton"}, "method"),
        ({"tol": -1}, "tol"),
        ({"tol": np.nan}, "tol"),
        ({"tol": "1e-3"}, "tol"),
        ({"shapes": [(1, 1)] * 64 + [(3, 3)]}, "65 factors"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        factorize(TABLE_5, **options)


def test_the_papers_method_has_a_lower_limit():
    with pytest.raises(ValueError, match="up to 12"):
        factorize(np.ones((15, 15)), method="constrained")


@pytest.mark.parametrize("options", [{}, {"shapes": [(3, 3)]}, {"stable": True}, {"method": "constrained"}])
def test_the_input_is_neither_changed_nor_shared(options):
    coefficients = np.asfortranarray(TABLE_5 + np.eye(3))
    coefficients.flags.writeable = False
    assert not any(np.shares_memory(factor, coefficients) for factor in factorize(coefficients, **options).factors)


def test_zero_tolerance_means_exact_to_rounding():
    assert len(factorize(TABLE_5, tol=0).factors) == 2


@pytest.fixture
def command(tmp_path, capsys):
    def run(coefficients, *options):
        np.savetxt(tmp_path / "f.csv", coefficients, delimiter=",")
        assert not main(["factor", str(tmp_path / "f.csv"), *options])
        return capsys.readouterr().out

    return run


def test_command_prints_the_factors(command):
    heading, *blocks = command(TABLE_5).split("\n\n")
    assert heading.startswith("2 factors, relative error")
    assert [" ".join(block.split()) for block in blocks] == ["factor 1 (2x2) 1 0.5 1 2", "factor 2 (2x2) 1 1 3 0.5"]


def test_command_names_a_tolerance_that_splits(command):
    measured = TABLE_5 + 1e-3 * np.eye(3)
    tol = re.search(r"splits with --tol (\S+)", command(measured))[1]
    assert float(tol) < 2e-4
    assert command(measured, "--tol", tol).startswith("2 factors")
    assert "No tolerance would split" in command([[1.0, 2.0]])


def test_command_passes_on_its_options(command):
    assert re.findall(r"\((\dx\d)\)", command(TABLE_5, "--shapes", "3x1, 1x3")) == ["3x1", "1x3"]
    assert f"error {factorize(TABLE_5, stable=True).error:.3g}" in command(TABLE_5, "--stable")
