from support.nodes import private_keys, small_model  # noqa: F401
