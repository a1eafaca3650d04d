"""What a job's processes compile, seen from outside them."""
