"""The parts of the Bytes page."""
