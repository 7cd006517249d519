"""Clusters of worker processes that listen on loopback only, and serve no page over HTTP."""

import pytest

from tests.helpers import as_text, make_corpus


@pytest.fixture(scope="package")
def client():
    pytest.importorskip("distributed")
    from bench.cluster import local_client

    with local_client(workers=3) as client:
        yield client


@pytest.fixture(scope="package")
def corpus():
    return make_corpus(300, words=300)


@pytest.fixture(scope="package")
def path(corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("cluster") / "train.txt"
    path.write_text(as_text(corpus))
    return path
