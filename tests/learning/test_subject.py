"""Whether a dead letter is that of the post or the author to be forgotten."""

import pytest

from textsift.admin.forget.subject import Subject
from textsift.config.settings import Route

ROUTE = Route(id_field=["after.id", "uri"], author_field="by.id")


@pytest.mark.parametrize(
    ("value", "found"),
    [
        (b'{"after": {"id": "p7"}, "uri": "p8"}', True),
        (b'{"after": null, "uri": "p7"}', True),
        (b'{"after": {"id": "p8"}, "uri": "p7"}', False),
        (b'{"id": "p7"}', False),
        (b'{"uri": "p7", "text": "cut sh', True),
        (b'{"uri": "p77", "text": "cut sh', False),
    ],
)
def test_a_post_is_found_by_the_first_of_the_routes_id_fields_that_has_a_value(value, found):
    assert Subject(post="p7").in_record(value, ROUTE) is found


def test_an_author_is_found_at_the_routes_author_field():
    subject = Subject(author="42")
    assert subject.in_record(b'{"by": {"id": 42}, "author": "Sam"}', ROUTE)
    assert not subject.in_record(b'{"by": {"id": 43}, "author": "42"}', ROUTE)
    assert subject.in_record(b'{"author": 42}', Route())
