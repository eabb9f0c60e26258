"""Reading what arrives: counting it, reducing tool output and splitting text into passages."""
