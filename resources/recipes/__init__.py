"""The programs that rebuild each built-in asset."""
