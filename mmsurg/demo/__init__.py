"""The whole product on phantom data."""
