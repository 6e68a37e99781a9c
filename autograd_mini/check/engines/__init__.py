"""The examination of someone else's engine, written in micrograd's style."""
