from aes_core import check_component


def test_conformance():
    check_component("gated")
