"""What one conversation says. Everything here is a pure function of its messages."""
