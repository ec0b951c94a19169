"""Tools for plugin authors: a package scaffold, conformance checks and the component reference."""
