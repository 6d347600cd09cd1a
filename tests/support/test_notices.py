"""Each cause is logged once, and no cause hides behind another."""

import json

import pytest

from wireprune.support.notices import Notices

pytestmark = pytest.mark.internal_error


def first_bug(key):
    return {}[key]


def second_bug(key):
    return {}[key]


def warn_of(notices, bug, argument):
    try:
        bug(argument)
    except Exception as error:
        notices.warn(f"an internal {type(error).__name__}", error=error)


def test_two_bugs_of_one_type_are_both_logged_and_read_differently(caplog):
    notices = Notices()
    for bug in (first_bug, second_bug, first_bug, second_bug):
        warn_of(notices, bug, "key")

    assert len(caplog.messages) == len(set(caplog.messages)) == 2
    assert "first_bug" in caplog.text and "second_bug" in caplog.text


def test_two_bugs_that_fail_in_the_same_library_line_are_both_logged(caplog):
    notices = Notices()
    warn_of(notices, lambda text: json.loads(text), "{")
    warn_of(notices, lambda text: json.loads(text.strip()), "{")

    assert len(caplog.records) == 2


def test_one_bug_is_logged_once_whatever_value_it_meets(caplog):
    notices = Notices()
    for key in range(5):
        warn_of(notices, first_bug, key)

    assert len(caplog.records) == 1


def test_a_plain_warning_is_logged_once(caplog):
    notices = Notices()
    for message in ("the disk is full", "the map is locked", "the disk is full"):
        notices.warn(message)

    assert caplog.messages == ["wireprune: the disk is full", "wireprune: the map is locked"]
