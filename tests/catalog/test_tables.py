import pydantic
import pytest

from wireprune.catalog.endpoints import ENDPOINTS, facts_of
from wireprune.catalog.errors import REFUSALS, known_refusal
from wireprune.catalog.providers import Provider
from wireprune.wire.dialects import DIALECTS


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ({"name": "new"}, "source"),
        ({"name": "new", "source": "docs", "host": "a"}, "Extra inputs"),
        ({"name": "new", "source": "docs", "hosts": "("}, "regular expression"),
    ],
)
def test_a_faulty_row_is_refused(row, fault):
    with pytest.raises(pydantic.ValidationError, match=fault):
        Provider.model_validate(row)


@pytest.mark.parametrize("refusal", REFUSALS, ids=lambda refusal: refusal.sample[:30])
def test_no_earlier_row_takes_a_refusals_sample(refusal):
    assert known_refusal(400, refusal.sample, lambda _: False) is refusal


def test_each_dialect_has_a_module_a_row_and_an_endpoint():
    assert {endpoint.dialect for endpoint in ENDPOINTS} == set(DIALECTS)
    assert [name for name in DIALECTS if facts_of(name).source == "none"] == []
