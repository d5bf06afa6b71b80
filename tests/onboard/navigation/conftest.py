from tests.onboard.landscape import ground, locator, region  # noqa: F401
