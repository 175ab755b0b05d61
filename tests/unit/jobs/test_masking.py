from hypothesis import given, settings
from hypothesis import strategies as st

from ebbtide.jobs.supervisor.masking import Masker

words = st.text("abé", min_size=1, max_size=5)


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(words, max_size=3), st.text("abéc", max_size=30), st.lists(st.integers(0, 40)))
def test_the_result_is_the_same_wherever_the_stream_is_cut(secrets, text, cuts):
    data, masker = text.encode(), Masker(secrets)
    ends = [0, *sorted(cuts), len(data) + 40]
    chunks = [data[ends[i] : ends[i + 1]] for i in range(len(ends) - 1)]

    masked = b"".join(map(masker.feed, chunks)) + masker.finish()

    assert masked.decode() == masker.text(text)
    assert not [secret for secret in secrets if secret in masked.decode()]


def test_only_what_may_become_a_secret_is_held_back():
    masker = Masker(["token-1"])
    assert [masker.feed(b"50%\r"), masker.feed(b"a tok"), masker.feed(b"en ")] == [
        b"50%\r",
        b"a ",
        b"token ",
    ]


def test_a_long_line_of_a_secret_is_hidden_alone_and_a_short_one_is_not():
    masker = Masker(['{\n  "key": "0123456789abcdef"\n}\n', ""])
    assert masker.text('{ "key": "0123456789abcdef" }') == "{ *** }"
