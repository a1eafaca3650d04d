"""Which worker gets which of a lane's tests."""
