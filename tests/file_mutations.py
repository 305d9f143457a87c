"""Hypothesis settings and byte mutations for the property tests of file readers."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
INSERTIONS = [b"", b'"', b"\n", b"\t", b"\0", b"<", b"&", b",", b"-", b"\xff", b"1e999", b"nan"]
# Each mutation is a relative position, a count of bytes to delete, and the bytes to insert.
MUTATIONS = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.integers(0, 12),
        st.sampled_from([*INSERTIONS, b"9" * 5000]) | st.binary(max_size=4),
    ),
    min_size=1,
    max_size=4,
)


def mutate_file(path, mutations, max_position=1.0):
    """Apply `mutations` to the first `max_position` of the file at `path`, and return `path`."""
    content = path.read_bytes()
    for position, deleted_count, insertion in mutations:
        offset = int(position * max_position * len(content))
        content = content[:offset] + insertion + content[offset + deleted_count :]
    path.write_bytes(content)
    return path
