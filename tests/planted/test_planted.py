"""Keeps `make planted` in step with the source, and shows that it can report a miss."""

import pytest

from tests.planted.checks import first_to_break, judge, shrunk
from tests.planted.faults import FAULTS, SOURCE, process_with
from tests.simulation import findings

FOR_ORACLE = next(fault for fault in FAULTS if fault.promise == "VALID")
FOR_TEST = next(fault for fault in FAULTS if fault.test)


@pytest.fixture(scope="module")
def without():
    with process_with(None) as call:
        yield call


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.fault)
def test_a_fault_fits_the_source_and_names_one_check(fault):
    compile(fault.planted_source(), fault.file, "exec")

    assert bool(fault.test) != bool(fault.promise)
    if fault.promise:
        assert hasattr(findings, fault.promise)
    else:
        file, name = fault.test.split("::")
        assert f"def {name}(" in (SOURCE.parents[1] / file).read_text()


@pytest.mark.parametrize("fault", [FOR_ORACLE, FOR_TEST], ids=["oracle", "test"])
def test_a_fault_is_caught_and_a_harmless_change_is_not(fault, without):
    assert judge(fault, without).is_caught
    assert not judge(fault._replace(new=fault.old), without, stories=2).is_caught


def test_a_check_that_fails_without_the_fault_catches_nothing():
    with process_with(FOR_ORACLE) as faulty:
        verdict = judge(FOR_ORACLE, faulty)

    assert not verdict.is_caught
    assert "without the fault" in verdict.words


def test_a_failure_shrinks_to_a_few_moves():
    with process_with(FOR_ORACLE) as planted:
        seed, _ = planted(first_to_break, findings.VALID, range(FOR_ORACLE.seed, FOR_ORACLE.seed + 50))
        moves, promise = planted(shrunk, seed, findings.VALID)

    assert moves <= 3
    assert promise == findings.VALID
