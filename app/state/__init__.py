"""The application state. Widgets modify it, and views observe its signals."""
